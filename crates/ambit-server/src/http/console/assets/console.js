// Keeps a page up to date. Every page but the chat works without this.

import { draftsUnder, forgetDrafts, keepingDrafts } from "./drafts.js";
import "./forms.js";

const POLL_MS = 2000;
const ARRIVING_MS = 800;
const live = document.querySelector("#live");
let isRefreshing = false;
let isStale = false;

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
  const cards = [...shown.querySelectorAll(".approval")];
  for (const part of old.values()) if (!parts.includes(part)) part.remove();
  parts.forEach((part, index) => {
    if (shown.children[index] !== part) shown.insertBefore(part, shown.children[index] ?? null);
  });
  // A card may be within a part that has changed around it.
  for (const card of cards) {
    const twin = document.getElementById(card.id);
    if (twin !== card && twin?.dataset.version === card.getAttribute("data-version")) twin.replaceWith(card);
  }

  shown.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
}

/**
 * A button that this change moves takes no tap for a moment.
 * @param {() => void} change
 */
function guardingButtons(change) {
  const buttons = [...document.querySelectorAll(".decide button")];
  const tops = buttons.map((button) => button.getBoundingClientRect().top);
  keepingDrafts(change);
  const inert = { pointerEvents: "none", opacity: 0.5 };
  buttons.forEach((button, index) => {
    if (button.getBoundingClientRect().top !== tops[index]) button.animate([inert, inert], ARRIVING_MS);
  });
}

/**
 * If the session has ended, or is now someone else's, nothing of the answer may be shown under this page's name.
 * @param {string} url
 * @param {RequestInit} [request]
 */
async function fetchPage(url, request) {
  const response = await fetch(url, request);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("main") || page.body.dataset.session === document.body.dataset.session) return page;
  location.reload();
  throw new Error("the session has changed");
}

/**
 * A card changes where it stands, and keeps its height.
 * @param {HTMLElement} card
 * @param {HTMLElement} fresh
 */
function updateCard(card, fresh) {
  if (card.dataset.version === fresh.dataset.version) return;
  fresh.style.minHeight = `${card.getBoundingClientRect().height}px`;
  guardingButtons(() => card.replaceWith(fresh));
}

/**
 * No card leaves the inbox while it is open, so none slides under the pointer.
 * @param {Element} inbox
 * @param {Element} fresh
 */
async function mergeInbox(inbox, fresh) {
  const listed = new Map([...fresh.querySelectorAll("article")].map((card) => [card.id, card]));
  guardingButtons(() => {
    inbox.append(...[...listed.values()].filter((card) => !document.getElementById(card.id)));
    if (listed.size > 0) inbox.querySelector(".empty")?.remove();
  });
  for (const { id, dataset } of [...inbox.querySelectorAll("article")]) {
    if ("settled" in dataset || !dataset.url) continue;
    const current = listed.get(id) ?? (await fetchPage(dataset.url)).getElementById(id);
    // It may have been decided here in the meantime.
    const card = document.getElementById(id);
    if (card && current && card.dataset.version === dataset.version) updateCard(card, current);
  }
}

/**
 * After a reload, the inbox lacks the cards that someone else has decided. Those with an unsent comment come back.
 * @param {Element} inbox
 */
async function showUnsentComments(inbox) {
  for (const id of draftsUnder("/approvals/").filter((id) => !document.getElementById(id))) {
    const card = (await fetchPage(`${location.pathname}/${id}`)).getElementById(id);
    if (card?.querySelector("textarea") && !document.getElementById(id))
      guardingButtons(() => inbox.append(card));
  }
}

/** @param {SubmitEvent} event */
async function decideInPlace(event) {
  const [form, button] = [event.target, event.submitter];
  if (!(form instanceof HTMLFormElement && form.matches(".decide") && button)) return;
  event.preventDefault();
  const id = form.closest(".approval")?.id ?? "";
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, text]) => [name, `${text}`]));
  body.set("back", `/approvals/${id}`);
  form.inert = true;
  form.querySelector(".notice")?.remove();
  const page = await fetchPage(form.action, { method: "POST", body }).catch(() => undefined);
  form.inert = false;
  const [card, fresh] = [document.getElementById(id), page?.getElementById(id)];
  if (card && fresh) {
    if (!fresh.querySelector(".unsent")) forgetDrafts(form);
    updateCard(card, fresh);
    return void refresh();
  }
  // A decision that is sent again counts once.
  const unanswered = { className: "notice warn", role: "alert", textContent: "No answer came. Try again." };
  form.append(page?.querySelector("[role=alert]") ?? Object.assign(document.createElement("p"), unanswered));
}

async function refresh() {
  isStale = true;
  if (isRefreshing || !live) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      const fresh = (await fetchPage(location.href)).querySelector("#live");
      if (fresh && live.matches(".inbox")) await mergeInbox(live, fresh);
      else if (fresh) guardingButtons(() => merge(live, fresh));
      document.body.classList.toggle("offline", !fresh);
    }
  } catch {
    document.body.classList.add("offline");
  } finally {
    isRefreshing = false;
  }
}

if (live?.matches(".inbox")) showUnsentComments(live).catch(() => document.body.classList.add("offline"));
document.addEventListener("submit", decideInPlace);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

// The chat's requests carry the session's cookie, and the forms' CSRF token as their bearer token.
Object.assign(document.querySelector("ambit-chat") ?? {}, { getToken: () => document.body.dataset.session });

setInterval(() => {
  if (!document.hidden && live?.hasAttribute("data-live")) refresh();
}, POLL_MS);
