// Forms: submits them, keeps what was typed while pages are drawn again, and copies snippets.
(() => {
  const root = document.documentElement;
  const { setData, goWith, goToRange } = window.cacheblame;
  // An action moves rows and swaps buttons, so the second click of a double click would land on something else.
  const SETTLE_MS = 900;

  // What was typed and not yet submitted, by form. `seen` is what the server had when the typing began.
  const drafts = new Map();
  let submitted; // the key of the form whose action is under way
  let unlock;

  // Unsaved limits last until they are saved or discarded. A search belongs to the URL that it was typed at.
  const keyOf = (form) =>
    form.dataset.does === "limits"
      ? `limits ${form.dataset.project}`
      : `${location.href} ${[...form.elements].map((field) => field.name)}`;

  function setValue(field, value) {
    if (field.value === value) return;
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(field, value); // as React expects
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  addEventListener("input", ({ target }) => {
    if (!target.form?.dataset.does) return;
    const key = keyOf(target.form);
    if (!drafts.has(key)) drafts.set(key, { seen: target.form.dataset.seen, fields: new Map() });
    drafts.get(key).fields.set(target.name, target.value);
    target.form.dataset.edited = "";
  });

  addEventListener("drawn", () => {
    for (const form of document.forms) {
      const draft = drafts.get(keyOf(form));
      form.toggleAttribute("data-edited", Boolean(draft));
      for (const [name, value] of draft?.fields ?? []) if (form.elements[name]) setValue(form.elements[name], value);
    }
  });

  addEventListener("beforeunload", (event) => {
    if ([...drafts.keys()].some((key) => key.startsWith("limits "))) event.preventDefault();
  });

  function lock(forMs) {
    root.classList.add("acting");
    clearTimeout(unlock);
    unlock = setTimeout(() => root.classList.remove("acting"), forMs);
  }

  addEventListener("submit", (event) => {
    const form = event.target;
    const { does, project, incident, seen } = form.dataset;
    if (!does) return;
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(form, event.submitter));
    const key = keyOf(form);
    if (does === "filter" || does === "range") {
      drafts.delete(key);
      if (does === "filter") goWith(fields);
      else goToRange(fields.from, fields.to);
    } else if (event.submitter?.name === "discard") {
      drafts.delete(key);
      location.reload();
    } else if (does !== "state" || !root.classList.contains("acting")) {
      lock(10_000); // until it is answered, or taken to have failed
      submitted = key;
      setData("action", { does, project, incident, fields, seen: drafts.get(key)?.seen ?? seen, at: Date.now() });
    }
  });

  window.dash_clientside.cacheblame.acted = ({ outcome }) => {
    const draft = drafts.get(submitted);
    if (outcome === "done") drafts.delete(submitted);
    if (outcome === "conflict" && draft) draft.seen = undefined; // the viewer was told, so the next save stands
    addEventListener("drawn", () => lock(SETTLE_MS), { once: true });
  };

  addEventListener("click", async ({ target }) => {
    if (!target.matches(".snippet button")) return;
    const snippet = target.parentNode.querySelector("pre");
    // Browsers give the clipboard only to pages on localhost or HTTPS.
    if (navigator.clipboard) await navigator.clipboard.writeText(snippet.textContent);
    else getSelection().selectAllChildren(snippet);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), 2000);
  });
})();
