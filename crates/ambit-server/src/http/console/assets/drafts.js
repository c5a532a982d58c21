// Keeps what is typed in a text area with `data-draft` across updates, reloads, errors and a new sign-in.

const SENT = "sent";
const user = document.body.dataset.user;

/** @param {HTMLElement} holder A text area, or a form that is kept as a whole. */
export const keyOf = (holder) => `${user} ${holder.dataset.draft}`;

/** @param {ParentNode} within */
const boxes = (within) => [...within.querySelectorAll("textarea")].filter((box) => box.dataset.draft);

function restore() {
  for (const box of boxes(document)) {
    box.value ||= sessionStorage.getItem(keyOf(box)) ?? "";
    if (box.value) box.closest(".unsent")?.removeAttribute("hidden");
  }
}

/**
 * Makes a change that may replace text areas. The one in use keeps its focus and its caret.
 * @param {() => void} change
 */
export function keepingDrafts(change) {
  const focused = document.activeElement;
  change();
  restore();
  if (!(focused instanceof HTMLElement) || focused === document.activeElement) return;
  const twin = boxes(document).find((box) => box.dataset.draft === focused.dataset.draft);
  (twin ?? focused).focus({ preventScroll: true });
  if (twin && focused instanceof HTMLTextAreaElement)
    twin.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

/**
 * The rest of the name of each draft that has text, and whose name starts with this.
 * @param {string} prefix
 */
export function draftsUnder(prefix) {
  const start = `${user} ${prefix}`;
  const keys = Object.keys(sessionStorage).filter((key) => key.startsWith(start) && sessionStorage[key]);
  return keys.map((key) => key.slice(start.length));
}

/** @param {HTMLFormElement} form */
export function forgetDrafts(form) {
  for (const box of boxes(form)) sessionStorage.removeItem(keyOf(box));
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement && target.dataset.draft)
    sessionStorage.setItem(keyOf(target), target.value);
});

// A draft that is sent is forgotten only when the next page shows that it has arrived.
addEventListener("submit", ({ target, defaultPrevented }) => {
  if (!(target instanceof HTMLFormElement) || defaultPrevented) return;
  if (target.matches("#sign-out")) sessionStorage.clear();
  else
    sessionStorage.setItem(
      SENT,
      JSON.stringify((target.dataset.draft ? [target] : boxes(target)).map(keyOf)),
    );
});

if (user && !document.querySelector("#error"))
  for (const key of JSON.parse(sessionStorage.getItem(SENT) ?? "[]")) sessionStorage.removeItem(key);
sessionStorage.removeItem(SENT);
restore();
