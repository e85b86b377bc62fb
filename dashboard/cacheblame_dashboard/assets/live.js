// Refreshes the page, and says so whenever it does not: the sidebar reads "Live" only while that is true.
(() => {
  const root = document.documentElement;
  const PATIENCE_MS = 20_000; // how long an answer may take before the page counts as stale

  let due = false; // a refresh waits for the viewer to finish something
  let failed = false;
  let waitingSince = 0;
  let drawnAt = new Date();

  function pauseReason() {
    if (!getSelection().isCollapsed && !document.activeElement.matches("input")) return "text is selected";
    if (document.querySelector("details.menu[open]")) return "a menu is open";
    if (due && document.querySelector(".chart:hover")) return "pointing at a chart";
  }

  function update() {
    const reason = pauseReason();
    const stale = failed || (waitingSince && Date.now() - waitingSince > PATIENCE_MS);
    const busy = document.hidden || (waitingSince && !stale);
    if (due && !reason && !busy) {
      due = false;
      window.cacheblame.setData("refresh", Date.now());
    }
    const since = drawnAt.toLocaleTimeString([], { timeStyle: "short", hour12: false });
    const words = stale ? `Not updated since ${since}` : reason ? `Paused: ${reason}` : "Live";
    const label = document.getElementById("liveness");
    if (label && label.textContent !== words) label.textContent = words;
    root.dataset.liveness = stale ? "stale" : reason ? "paused" : "live";
  }

  // Dash only logs a failed callback, which would leave old numbers on the page with no warning.
  function report(problem) {
    const banner = document.getElementById("trouble");
    banner.hidden = !problem;
    banner.firstChild.textContent = problem;
    failed = Boolean(problem);
    waitingSince = 0;
    if (problem) root.classList.remove("loading");
    update();
  }

  const send = window.fetch;
  window.fetch = async (url, options) => {
    waitingSince ||= Date.now();
    const response = await send(url, options).catch((error) => {
      report("The service cannot be reached, so this page is not live. It will keep trying.");
      throw error;
    });
    if (response.status === 401) location.reload(); // to the sign-in form
    const answer = response.ok ? { detail: "" } : await response.clone().json().catch(() => ({}));
    report(answer.detail ?? `The service failed with status ${response.status}. Its log says why.`);
    return response;
  };

  addEventListener("drawn", () => {
    drawnAt = new Date();
    update();
  });
  setInterval(update, 500);

  window.dash_clientside.cacheblame.tick = () => {
    due = true;
    update();
  };
})();
