// Every page works without this. It keeps a page up to date, and shows a reply while it is being written.

const POLL_MS = 2000;

const live = document.querySelector("#live");
/** @type {Map<HTMLElement, EventSource>} */
const streams = new Map();
let isRefreshing = false;
let isStale = false;

/** @param {() => void} change */
function keepingTheEndInView(change) {
  const page = document.documentElement;
  const wasAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 80;
  change();
  if (wasAtEnd && live?.matches(".thread")) page.scrollTop = page.scrollHeight;
}

/**
 * Only what has changed is replaced, so that a comment which is being typed stays.
 * @param {Element} shown
 * @param {Element} fresh
 */
function merge(shown, fresh) {
  const old = new Map([...shown.children].map((part) => [part.id, part]));
  const parts = [...fresh.children].map((part) => {
    const known = old.get(part.id);
    return known?.getAttribute("data-version") === part.getAttribute("data-version") ? known : part;
  });
  const [cards, focused] = [[...shown.querySelectorAll(".approval")], document.activeElement];
  for (const part of old.values()) if (!parts.includes(part)) part.remove();
  parts.forEach((part, index) => {
    if (shown.children[index] !== part) shown.insertBefore(part, shown.children[index] ?? null);
  });
  // A card may be within a part that has changed around it.
  for (const card of cards) {
    const twin = document.getElementById(card.id);
    if (twin !== card && twin?.dataset.version === card.getAttribute("data-version")) twin.replaceWith(card);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
  shown.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
}

async function refresh() {
  isStale = true;
  if (isRefreshing || !live) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      const response = await fetch(location.href);
      // The session has ended.
      if (response.redirected) return location.reload();
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const fresh = page.querySelector("#live");
      if (fresh) keepingTheEndInView(() => merge(live, fresh));
      document.body.classList.toggle("offline", !fresh);
      follow();
    }
  } catch {
    document.body.classList.add("offline");
  } finally {
    isRefreshing = false;
  }
}

/** A stream starts its text from the beginning each time that it connects, so none is lost or repeated. */
function follow() {
  for (const [draft, stream] of streams) {
    if (draft.isConnected && stream.readyState !== EventSource.CLOSED) continue;
    stream.close();
    streams.delete(draft);
  }
  // Messages are answered in order, and a browser has few connections.
  const draft = document.querySelector("[data-stream]");
  if (!(draft instanceof HTMLElement) || !draft.dataset.stream || streams.has(draft)) return;
  const stream = new EventSource(draft.dataset.stream);
  streams.set(draft, stream);
  stream.addEventListener("message", (event) => {
    /** @type {{restarts?: boolean, text?: string}} */
    const { restarts, text } = JSON.parse(event.data);
    if (text === undefined) return void refresh();
    keepingTheEndInView(() => (restarts ? draft.replaceChildren(text) : draft.append(text)));
  });
}

document.addEventListener("keydown", (event) => {
  const box = event.target;
  if (!(box instanceof HTMLTextAreaElement) || !("enterSends" in box.dataset)) return;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  box.form?.requestSubmit();
});

const zone = document.querySelector("[data-zone]");
if (zone instanceof HTMLInputElement) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;

if (live?.matches(".thread")) scrollTo(0, document.documentElement.scrollHeight);
follow();
setInterval(() => {
  if (!document.hidden && live?.hasAttribute("data-live")) refresh();
}, POLL_MS);
