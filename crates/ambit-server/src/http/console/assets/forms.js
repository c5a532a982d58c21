// Conveniences for forms.

// A list of items always ends with an empty one.
document.addEventListener("input", ({ target }) => {
  const item = target instanceof Element ? target.closest(".item") : null;
  if (!item || item.nextElementSibling?.matches(".item")) return;
  const next = /** @type {Element} */ (item.cloneNode(true));
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (next.querySelectorAll("[name]"))) {
    field.name = field.name.replace(/\/(\d+)\//, (_, position) => `/${Number(position) + 1}/`);
    field.value = "";
  }
  item.after(next);
});

const zone = document.querySelector("[data-zone]");
if (zone instanceof HTMLInputElement) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
