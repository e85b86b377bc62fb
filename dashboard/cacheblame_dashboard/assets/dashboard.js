// Navigation: sends the URL to the server callback that draws the page, and keeps the reader's place.
// forms.js and live.js use `cacheblame` below, and listen for the "drawn" event.
(() => {
  const root = document.documentElement;
  const MINUTE_MS = 60_000;
  const PAGING = /(^|_)(page|cursor|trail)$/; // the same parameters as in urls.py
  const setData = (id, data) => window.dash_clientside.set_props(id, { data });
  const trigger = () => window.dash_clientside.callback_context.triggered[0]?.value;
  const here = () => ({ url: location.href, zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  const closeMenus = (except) => {
    for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu === except;
  };

  const lastVisits = new Map(); // by path, so that an item's link to its list returns to the list as it was left
  let placeReader = restoreScroll(history.state?.scroll); // runs once the next page is drawn
  history.scrollRestoration = "manual"; // the browser would restore it before the page is there

  function restoreScroll(top = 0) {
    return () => scrollTo(0, top);
  }

  function toTop() {
    scrollTo(0, 0);
    document.querySelector("main").focus({ preventScroll: true });
  }

  function rememberScroll() {
    if (placeReader) return;
    history.replaceState({ scroll: scrollY }, "");
    lastVisits.set(location.pathname, { href: location.href, scroll: scrollY });
  }

  function load() {
    root.classList.add("loading");
    closeMenus();
    setData("address", here());
  }

  function go(href, then) {
    const url = new URL(href, location.href);
    const anchor = url.hash.slice(1);
    const sameItem = url.searchParams.get("id") === new URLSearchParams(location.search).get("id");
    rememberScroll();
    if (anchor) placeReader = () => document.getElementById(anchor)?.scrollIntoView();
    else placeReader = then ?? (url.pathname === location.pathname && sameItem ? () => {} : toTop);
    url.hash = "";
    history.pushState(null, "", url);
    load();
  }

  function goWith(changes) {
    const url = new URL(location.href);
    for (const name of [...url.searchParams.keys()]) if (PAGING.test(name)) url.searchParams.delete(name);
    for (const [name, value] of Object.entries(changes)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    go(url);
  }

  // Charts and date fields show the viewer's clock. URLs hold UTC, so that they mean the same to everyone.
  function goToRange(...ends) {
    const [from, to] = ends.map((clock) => new Date(clock.replace(" ", "T")) / MINUTE_MS).sort((a, b) => a - b);
    const utc = (minutes) => new Date(minutes * MINUTE_MS).toISOString().replace(".000", "");
    goWith({ range: "", from: utc(Math.floor(from)), to: utc(Math.max(Math.ceil(to), Math.floor(from) + 1)) });
  }

  function follow(link) {
    const list = link.matches(".parent") && lastVisits.get(link.pathname);
    if (list) return go(list.href, restoreScroll(list.scroll));
    // The next page of a list is read from its top, which may be above the screen.
    const listTop = link.closest(".pager")?.closest(".card")?.getBoundingClientRect().top;
    go(link.href, listTop < 0 ? restoreScroll(scrollY + listTop - 8) : undefined);
  }

  function switchTheme() {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  }
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  addEventListener("popstate", ({ state }) => {
    placeReader = restoreScroll(state?.scroll);
    load();
  });
  addEventListener("scrollend", rememberScroll);

  addEventListener("click", (event) => {
    closeMenus(event.target.closest("details.menu"));
    if (event.target.closest("#theme")) switchTheme();
    const link = event.target.closest("a[href^='/']:not([download], [target])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    follow(link);
  });

  addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.target.closest("details.menu")?.querySelector("summary").focus();
    closeMenus();
  });

  // A menu opens under its button, and is then moved sideways if it would leave the screen.
  addEventListener(
    "toggle",
    ({ target }) => {
      const options = target.open && target.querySelector(".options");
      if (!options) return;
      options.style.translate = "";
      const { left, right } = options.getBoundingClientRect();
      options.style.translate = `${Math.max(8 - left, Math.min(0, root.clientWidth - 8 - right))}px`;
    },
    true,
  );

  window.cacheblame = { setData, goWith, goToRange };
  window.dash_clientside = {
    ...window.dash_clientside,
    cacheblame: {
      here,
      shown({ title }) {
        document.title = `${title} · cacheblame`;
        requestAnimationFrame(() => {
          root.classList.remove("loading");
          dispatchEvent(new Event("drawn"));
          placeReader?.();
          placeReader = null;
        });
      },
      zoom() {
        const { "xaxis.range[0]": from, "xaxis.range[1]": to } = trigger() ?? {};
        if (from && to) goToRange(from, to);
      },
      open() {
        const href = trigger()?.points?.[0]?.customdata;
        if (href) go(href);
      },
    },
  };
})();
