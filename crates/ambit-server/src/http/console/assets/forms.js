// Conveniences for forms.

import { keyOf } from "./drafts.js";

/**
 * A list of items always ends with an empty one.
 * @param {EventTarget | null} used
 */
function addItemAfter(used) {
  const item = used instanceof Element ? used.closest(".item") : null;
  if (!item || item.nextElementSibling?.matches(".item")) return;
  const next = /** @type {Element} */ (item.cloneNode(true));
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (next.querySelectorAll("[name]"))) {
    field.name = field.name.replace(/\/(\d+)\//, (_, position) => `/${Number(position) + 1}/`);
    field.value = "";
  }
  item.after(next);
}

/**
 * Until it is sent, what is typed in the form is a draft of its page. After that, the page shows its own call's
 * arguments again, so that going back never puts a result beside other ones.
 * @param {HTMLFormElement} form
 */
function keepDraftOf(form) {
  const controls = () =>
    /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]:not([type=hidden], button)")]);
  /** @param {HTMLInputElement} control */
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  form.addEventListener("input", () => {
    const typed = controls().map((control) => [control.name, control[property(control)]]);
    sessionStorage.setItem(keyOf(form), JSON.stringify(typed));
  });
  addEventListener("pageshow", () => {
    form.reset();
    for (const [name, value] of JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "[]")) {
      const control = controls().find((control) => control.name === name);
      if (control) Object.assign(control, { [property(control)]: value });
      if (control && value) addItemAfter(control);
    }
  });
}

document.addEventListener("input", ({ target }) => addItemAfter(target));
for (const form of document.forms) if (form.dataset.draft) keepDraftOf(form);

const zone = document.querySelector("[data-zone]");
if (zone instanceof HTMLInputElement) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
