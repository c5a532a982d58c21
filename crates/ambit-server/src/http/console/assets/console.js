// Every page works without this. It keeps a page up to date, and shows a reply while it is being written.

const POLL_MS = 2000;
const ARRIVING_MS = 800;
const live = document.querySelector("#live");
/** @type {Map<HTMLElement, EventSource>} */
const streams = new Map();
let isRefreshing = false;
let isStale = false;

/** @param {() => void} change */
function keepingTheEndInView(change) {
  const page = document.documentElement;
  const wasAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 80;
  guardingButtons(() => {
    change();
    if (wasAtEnd && live?.matches(".thread")) page.scrollTop = page.scrollHeight;
  });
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

/**
 * A button that this change moves takes no tap for a moment.
 * @param {() => void} change
 */
function guardingButtons(change) {
  const buttons = [...document.querySelectorAll(".decide button")];
  const tops = buttons.map((button) => button.getBoundingClientRect().top);
  change();
  const inert = { pointerEvents: "none", opacity: 0.5 };
  buttons.forEach((button, index) => {
    if (button.getBoundingClientRect().top !== tops[index]) button.animate([inert, inert], ARRIVING_MS);
  });
}

/** @param {Response} response */
async function pageOf(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/**
 * A card shows its outcome where it stands, and keeps its height.
 * @param {HTMLElement} card
 * @param {Document} page
 */
function showOutcome(card, page) {
  const outcome = page.getElementById(card.id);
  if (!outcome || outcome.querySelector(".decide")) return false;
  outcome.style.minHeight = `${card.getBoundingClientRect().height}px`;
  guardingButtons(() => card.replaceWith(outcome));
  return true;
}

/**
 * No card leaves the inbox while it is open, so none slides under the pointer.
 * @param {Element} inbox
 * @param {Element} fresh
 */
async function mergeInbox(inbox, fresh) {
  const listed = new Map([...fresh.querySelectorAll(".approval")].map((card) => [card.id, card]));
  guardingButtons(() => {
    for (const [id, card] of listed) {
      const known = document.getElementById(id);
      if (!known) inbox.append(card);
      else if (known.querySelector(".decide") && known.dataset.version !== card.getAttribute("data-version"))
        known.replaceWith(card);
    }
    if (listed.size > 0) inbox.querySelector(".empty")?.remove();
  });
  for (const card of inbox.querySelectorAll(".approval:not([data-settled])")) {
    if (!(card instanceof HTMLElement) || (listed.has(card.id) && card.querySelector(".decide"))) continue;
    showOutcome(card, await pageOf(await fetch(`${location.pathname}?decided=${card.id}`)));
  }
}

/** @param {SubmitEvent} event */
async function decideInPlace(event) {
  const [form, button] = [event.target, event.submitter];
  if (!(form instanceof HTMLFormElement && button instanceof HTMLButtonElement)) return;
  const card = form.closest(".inbox .approval");
  if (!(card instanceof HTMLElement)) return;
  event.preventDefault();
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, text]) => [name, `${text}`]));
  form.inert = true;
  const page = await fetch(form.action, { method: "POST", body }).then(pageOf, () => undefined);
  if (page && showOutcome(card, page)) return;
  // The ordinary way shows what went wrong. A decision that is sent again counts once.
  form.append(
    Object.assign(document.createElement("input"), {
      type: "hidden",
      name: button.name,
      value: button.value,
    }),
  );
  form.submit();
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
      const fresh = (await pageOf(response)).querySelector("#live");
      if (fresh && live.matches(".inbox")) await mergeInbox(live, fresh);
      else if (fresh) keepingTheEndInView(() => merge(live, fresh));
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

document.addEventListener("submit", decideInPlace);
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
