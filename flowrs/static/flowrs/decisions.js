// The keys that decide, for the inbox, admin and the browser tab. A form with data-decides sends a decision.
//
// A page cannot tell a shortcut from a letter that was meant for a field, so no key that writes text decides anything.
// That includes Space and Enter on a focused button. Ctrl+Enter is how people finish any text, so it never approves
// either: an approval has a key of its own, Ctrl+Shift+Enter.
const DECIDING_BUTTON = "[data-decides] button[name]";

export const isSendKey = ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey);
export const decides = (element) => Boolean(element?.matches(DECIDING_BUTTON));

// Picking one of a question's choices counts as approving, since a choice may be "Yes, delete it".
export const approves = (button) => decides(button) && (button.name === "choice" || button.value === "approve");

// The focused button, else the one picked by its shortcut, else the default. A note alone does not pick approval.
function chosenButton(form, focused) {
  const chosen = focused.matches("button") ? focused : form.querySelector(".intended");
  const usual = form.querySelector("[data-default]");
  const hasNote = [...form.querySelectorAll("textarea:is([name=text], [name=note])")].some((field) => field.value);
  return chosen ?? (hasNote && approves(usual) ? null : usual);
}

function howToPress(button) {
  const { innerText, textContent } = button.firstChild; // an element's innerText leaves out its hidden parts
  const label = button.name === "choice" ? "that choice" : `“${(innerText ?? textContent).trim()}”`;
  return `Nothing is decided. For ${label}, press ${approves(button) ? "Ctrl+Shift+Enter" : "Ctrl+Enter"}.`;
}

// `tell(text, form)` says why a key did nothing. `isBusy()` is true while the form in view may not be the one meant.
export function watchDecisionKeys({ tell, isBusy = () => false }) {
  document.documentElement.classList.add("guards-keys"); // until then, the style sheets hide the buttons that decide
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    const form = target.form ?? target.closest("form") ?? document.querySelector("main > [data-decides]");
    if (!form?.matches("[data-decides]") || target.closest("a, dialog") || event.isComposing) return;
    if (!isSendKey(event) && !(decides(target) && [" ", "Enter"].includes(key))) return;
    event.preventDefault();
    if (event.repeat || !form.checkVisibility()) return;
    const button = chosenButton(form, target);
    if (!button) tell("Nothing is decided. Choose what these words go with, from the buttons below them.", form);
    else if (!isSendKey(event) || event.shiftKey !== approves(button)) tell(howToPress(button), form);
    else if (isBusy()) tell("Nothing is decided, since the page was still changing. Read it, then press again.", form);
    else button.click();
  });
  // Some browsers press a button when Space is released, even if its keydown was cancelled.
  document.addEventListener("keyup", (event) => {
    if (event.key === " " && decides(event.target)) event.preventDefault();
  });
}
