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
      : `${location.href} ${form.querySelector(".field")?.dataset.name}`;

  // Dash resets its own inputs whenever it draws a page, even in the middle of a word. So the server only describes
  // each field (see controls.py), and its input is made here, where Dash leaves it alone.
  function fillFields() {
    for (const field of document.querySelectorAll(".field")) {
      const form = field.closest("form");
      const draft = drafts.get(keyOf(form));
      const input = field.firstChild ?? field.appendChild(document.createElement("input"));
      const { name, type, placeholder, flag } = field.dataset;
      Object.assign(input, { name, type, placeholder, autocomplete: "off", maxLength: type === "url" ? 2000 : 256 });
      Object.assign(input, { disabled: flag === "disabled", required: flag === "required" });
      const value = draft?.fields.get(name) ?? field.dataset.value;
      if (input.value !== value) input.value = value;
      form.toggleAttribute("data-edited", Boolean(draft));
    }
  }
  const watched = { subtree: true, childList: true, attributeFilter: ["data-name", "data-value"] };
  new MutationObserver(fillFields).observe(document.body, watched);
  addEventListener("drawn", fillFields);

  addEventListener("input", ({ target }) => {
    if (!target.form?.dataset.does) return;
    const key = keyOf(target.form);
    if (!drafts.has(key)) drafts.set(key, { seen: target.form.dataset.seen, fields: new Map() });
    drafts.get(key).fields.set(target.name, target.value);
    target.form.dataset.edited = "";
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
      fillFields();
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
