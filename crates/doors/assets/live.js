// Keeps a page up to date: when the daemon says so, it fetches the page again and swaps the parts that differ.

/** A busy agent must not keep the daemon rendering. */
const PAUSE_MS = 300;
const RETRY_MS = 3000;
const CONTROLS = "a, button, summary";

/** The markup that each live part was last given. */
const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
const title = document.title;
let onPage = (/** @type {Document} */ _page) => {};
let isFetching = false;
let isStale = false;
let isOwnChange = false;

export function byId(/** @type {string} */ id, page = document) {
  const element = page.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** `isOwn` is for the result of the person's own click, which shows even under the pointer. */
export async function refresh(isOwn = false) {
  isStale = true;
  isOwnChange ||= isOwn;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    const isForced = isOwnChange;
    isStale = isOwnChange = false;
    await look(isForced).catch(() => showConnection(false));
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  isFetching = false;
}

export function goToLogin() {
  location.assign(`/login?next=${encodeURIComponent(location.pathname + location.search)}`);
}

async function look(/** @type {boolean} */ isForced) {
  const response = await fetch(location.href);
  if (response.status === 401) return goToLogin();
  if (!response.ok) return showConnection(false);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const part = document.getElementById(fresh.id);
    if (part && shown.get(part.id) !== fresh.innerHTML && (isForced || !isInUse(part))) swap(part, fresh);
  }
  showCount(page);
  onPage(page);
}

/** Such a part waits for a later look. */
function isInUse(/** @type {Element} */ part) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(part, true);
  // On a touch screen the last thing tapped stays hovered.
  const pointed = matchMedia("(hover: hover)").matches ? ":hover" : ":active";
  return isSelected || part.querySelector(`:is(${CONTROLS})${pointed}, :is(input, textarea):focus`);
}

function swap(/** @type {Element} */ part, /** @type {Element} */ fresh) {
  const name = (/** @type {Element} */ control) => control.getAttribute("href") ?? control.outerHTML;
  const focused = part.querySelector(":focus");
  shown.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  const again = focused && [...part.querySelectorAll(CONTROLS)].find((control) => name(control) === name(focused));
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

function showCount(/** @type {Document} */ page) {
  const [before, now] = [document, page].map((one) => Number(byId("shell", one).dataset.holds));
  byId("shell").dataset.holds = String(now);
  document.title = now > 0 ? `(${now}) ${title}` : title;
  if (now > before) byId("news").textContent = `${now} ${now === 1 ? "call waits" : "calls wait"} for approval.`;
  else if (now < before) byId("news").textContent = "";
}

function showConnection(/** @type {boolean} */ isLive) {
  const [element, text] = [byId("connection"), isLive ? "Live" : "Not connected"];
  if (element.textContent !== text) element.textContent = text;
  element.classList.toggle("lost", !isLive);
  document.body.classList.toggle("stale", !isLive);
}

/** @param {{ whileHidden: boolean, onPage: (page: Document) => void }} options */
export function follow(options) {
  onPage = options.onPage;
  /** @type {EventSource | undefined} */
  let events;
  const connect = () => {
    events?.close();
    if (document.hidden && !options.whileHidden) return;
    events = new EventSource("/events");
    events.addEventListener("message", () => {
      showConnection(true);
      void refresh();
    });
    events.addEventListener("error", () => {
      events?.close();
      showConnection(false);
      // This also finds out whether the login is over.
      void refresh();
      setTimeout(connect, RETRY_MS);
    });
  };
  document.addEventListener("visibilitychange", connect);
  showCount(document);
  connect();
}
