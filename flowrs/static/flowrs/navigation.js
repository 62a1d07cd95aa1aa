// Links and forms marked data-swap fetch their page and put it in place of this one.
import { forgetDrafts } from "./drafts.js";

const SETTLE_MS = 350;
let latest = 0;
let sending = false;
let decidedAt = -Infinity;

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// A card that has only just replaced another has not been read, so a second press or click must not decide it.
export const isBusy = () => sending || performance.now() - decidedAt < SETTLE_MS;

function toast(...content) {
  const note = Object.assign(document.createElement("p"), { className: "toast error" });
  note.append(...content);
  note.addEventListener("click", () => note.remove());
  document.getElementById("toasts").replaceChildren(note);
}

export function show(page, { unasked = false } = {}) {
  const ticked = [...document.querySelectorAll("main :checked[id]")].map((box) => box.id);
  const scrolled = [...document.querySelectorAll("[data-keeps-scroll]")].map((pane) => [pane.id, pane.scrollTop]);
  const focused = document.activeElement.id;
  document.title = page.title;
  document.body.dataset.watch = page.body.dataset.watch;
  document.getElementById("toasts").replaceChildren(...page.getElementById("toasts").children);
  for (const part of [".top", "main"]) document.querySelector(part).replaceWith(page.querySelector(part));
  for (const id of ticked) document.getElementById(id)?.click();
  for (const [id, top] of scrolled) document.getElementById(id)?.scrollTo({ top });
  const stays = document.querySelector("[data-stays]")?.contains(document.getElementById(focused));
  const next = stays ? `#${focused}` : "main [autofocus], #card-body";
  (document.querySelector(next) ?? document.querySelector("main")).focus({ preventScroll: true });
  if (unasked) decidedAt = performance.now();
  document.dispatchEvent(new Event("arrived"));
}

export async function visit(url, { form, body, remember = true } = {}) {
  const ticket = ++latest;
  let response, page;
  try {
    response = await fetch(url, body && { method: "POST", body });
    page = parse(await response.text());
  } catch {
    return toast("The server did not answer. What you typed is kept.");
  }
  if (form && response.ok) forgetDrafts(form);
  if (ticket !== latest) return;
  const refusal = page.getElementById("refusal");
  if (refusal) return toast(...refusal.childNodes);
  if (!page.querySelector("main")) return toast(`The server refused that: ${response.status} ${response.statusText}.`);
  const address = body && !response.redirected ? page.querySelector("[data-address]")?.dataset.address : response.url;
  if (remember && address && new URL(address, location).href !== location.href) history.pushState(null, "", address);
  show(page, { unasked: Boolean(form?.matches("#card")) });
}

async function submit(event) {
  const { target: form, submitter } = event;
  if (!form.matches("[data-swap]")) return;
  event.preventDefault();
  if (isBusy()) return;
  const body = new FormData(form, submitter);
  // The cookie is the newer, if its user has signed in again in another tab.
  body.set("csrfmiddlewaretoken", document.cookie.match(/\bcsrftoken=(\w+)/)?.[1] ?? body.get("csrfmiddlewaretoken"));
  sending = true;
  try {
    await visit(submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href, { form, body });
  } finally {
    sending = false;
  }
}

export function watchNavigation() {
  document.addEventListener("submit", submit);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-swap]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(link.href);
  });
  addEventListener("popstate", () => location.hash || visit(location.href, { remember: false }));
}
