// An element with data-key answers to that key. With data-focuses it first sends its user to that field, and
// Ctrl+Enter there then presses it.
import { intend } from "./drafts.js";
import { isBusy, toast } from "./navigation.js";

let prefix = "";

function press(element) {
  const field = element.matches("textarea, [type=search]") ? element : document.getElementById(element.dataset.focuses);
  if (!field) return element.click();
  field.closest("details")?.setAttribute("open", "");
  if (field.form) intend(field.form, element.matches("button") ? element : field.form.querySelector("[data-default]"));
  field.focus();
}

function step(towards) {
  let row = document.querySelector(".row.current")?.[towards] ?? document.querySelector("#rows:not(:has(.current)) .row");
  while (row?.matches(".gone")) row = row[towards];
  row?.querySelector("a").click();
}

function whileTyping(event) {
  const { target, key } = event;
  if (key === "Escape") {
    if (target.form?.querySelector(".intended[data-default]")) intend(target.form, null);
    (document.getElementById("card-body") ?? document.querySelector("main")).focus({ preventScroll: true });
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    const intended = target.form?.querySelector(".intended");
    const button = intended ?? target.form?.querySelector("[data-default]");
    const unsaid = !intended && target.id === "id_text" && button?.value === "approve";
    if (unsaid) toast("Choose what these words go with: approve, reject, or only write.");
    else if (!event.repeat) button?.click();
  } else if (key === "Enter" && target.matches("[data-no-enter]")) {
    event.preventDefault();
  }
}

function onKey(event) {
  const { target, key } = event;
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (target.matches("textarea, select, input:not([type=checkbox])")) return whileTyping(event);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "j" || key === "k") return step(key === "j" ? "nextElementSibling" : "previousElementSibling");
  if (key === "Escape") for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
  if (event.repeat) return; // a held key decides one item
  const chord = prefix + key;
  prefix = chord === "g" ? "g " : "";
  const element = document.querySelector(`[data-key="${CSS.escape(chord)}"]:not(:disabled)`);
  if (!element || (element.matches("main *") && !element.checkVisibility())) return;
  event.preventDefault();
  if (!(element.matches("button") && isBusy())) press(element);
}

export const watchKeys = () => document.addEventListener("keydown", onKey);
