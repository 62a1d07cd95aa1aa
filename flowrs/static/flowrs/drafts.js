// What is typed in a form with data-draft lasts as long as the tab, until that form succeeds or its user signs out.
const name = (field) => `draft ${field.form.dataset.draft} ${field.name}`;
const fieldsOf = (root) => [...root.querySelectorAll("textarea")].filter((field) => field.form?.dataset.draft);

export function watchDrafts() {
  document.addEventListener("input", ({ target }) => {
    if (target.matches("[data-draft] textarea")) sessionStorage.setItem(name(target), target.value);
  });
  document.addEventListener("submit", ({ target }) => {
    if (target.matches("[data-forgets]")) sessionStorage.clear();
  });
}

export function restoreDrafts() {
  for (const field of fieldsOf(document)) {
    field.value = sessionStorage.getItem(name(field)) ?? field.value;
    // An edit that would be sent must be in sight.
    const changed = field.value !== (field.dataset.asked ?? field.defaultValue);
    if (changed) field.closest("details")?.setAttribute("open", "");
  }
}

export function forgetDrafts(form) {
  for (const field of fieldsOf(form)) sessionStorage.removeItem(name(field));
}
