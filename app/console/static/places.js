// Where a person was on a page: its searches, lengths, scroll and focus. Each history entry keeps its own.

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex='0']";

export const recall = (name, otherwise) => history.state?.[name] ?? otherwise;
export const remember = (name, value) => history.replaceState({ ...history.state, [name]: value }, "");

// What outlasts the tab, until its key signs out.
const PREFIX = "gmat.kept.";

export const kept = (name, otherwise) => JSON.parse(localStorage.getItem(PREFIX + name)) ?? otherwise;
export const keep = (name, value) => localStorage.setItem(PREFIX + name, JSON.stringify(value));

export function forgetKept() {
  for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) localStorage.removeItem(name);
}

/** Gives a search box or a menu the value that it had, and keeps the next. */
export function remembering(name, control) {
  const value = recall(name, control.value);
  if (!control.options || [...control.options].some((option) => option.value === value))
    control.value = value;
  control.addEventListener("input", () => remember(name, control.value));
  return control;
}

const identityOf = (element) => element.getAttribute("href") ?? element.ariaLabel ?? element.textContent;
const controlsIn = (root) => [...root.querySelectorAll(FOCUSABLE)];

/** Enough to find a control again once it is redrawn. A row of a list has its item's id as `data-key`. */
export function describeControl(element) {
  const row = element.closest("[data-key]");
  return row
    ? { key: row.dataset.key, index: controlsIn(row).indexOf(element) }
    : { name: identityOf(element) };
}

export function findControl(root, { key, index, name }) {
  if (key == null) return controlsIn(root).find((element) => identityOf(element) === name);
  const row = root.querySelector(`[data-key="${CSS.escape(key)}"]`);
  return row && controlsIn(row)[index];
}

let [isShown, timer] = [false, 0];

/** Starts to keep the scroll, and the link by which each page is left. */
export function keepPlaces() {
  history.scrollRestoration = "manual";
  const keepScroll = () => isShown && remember("scroll", scrollY);
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(keepScroll, 300); // browsers ration `replaceState`
  });
  addEventListener("hashchange", ({ oldURL }) => recall("from") ?? remember("from", oldURL));
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    keepScroll();
    const { top } = link.getBoundingClientRect();
    remember("exit", link.closest("main") && { ...describeControl(link), top, scroll: scrollY });
    if (link.matches(".back") && link.href === recall("from")) {
      event.preventDefault();
      history.back();
    }
  });
}

export function leavePlace() {
  isShown = false;
}

/** Scrolls and focuses as when the page was left, and again once its late parts are there. */
export function returnToPlace(main, signal) {
  const [scroll, exit] = [recall("scroll"), recall("exit")];

  function restore() {
    if (scroll != null) scrollTo(0, scroll);
    const link = exit && exit.scroll === scroll && findControl(main, exit);
    if (!link) return;
    link.focus({ preventScroll: true });
    scrollBy(0, link.getBoundingClientRect().top - exit.top); // rows above it may have come or gone
  }

  function finish() {
    arrivals.disconnect();
    isShown = !signal.aborted;
  }

  function check() {
    if (!signal.aborted) restore();
    if (!main.querySelector(".loading")) finish();
  }

  const arrivals = new MutationObserver(check);
  arrivals.observe(main, { childList: true, subtree: true });
  for (const type of ["wheel", "keydown", "pointerdown"])
    addEventListener(type, finish, { once: true, signal });
  check();
}
