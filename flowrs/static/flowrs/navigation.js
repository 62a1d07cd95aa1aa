// Links and forms marked data-swap fetch their page and put it in place of this one.
import { decides } from "./decisions.js";
import { addCardDrafts, draftOf, focusDraft, forgetCardDrafts, forgetDrafts } from "./drafts.js";

const SETTLE_MS = 350;
let latest = 0;
let loading = 0;
let shownAt = -Infinity;
let here = location.pathname + location.search;

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

export const isLoading = () => loading > 0;

// A card that is being left, or has only just appeared, is not the one that a press or click was meant for.
export const isBusy = () => isLoading() || performance.now() - shownAt < SETTLE_MS;

export function toast(...content) {
  const note = Object.assign(document.createElement("p"), { className: "toast error" });
  note.append(...content);
  note.addEventListener("mousedown", (event) => event.preventDefault()); // the field in use keeps the focus
  note.addEventListener("click", () => note.remove());
  document.getElementById("toasts").replaceChildren(note);
  return note;
}

// Reloads if someone else has signed in, in another tab. That drops what the earlier user typed.
export function reloadForNewUser(page) {
  const { user } = page.body.dataset;
  const isNew = Boolean(user) && user !== document.body.dataset.user;
  if (isNew) location.reload();
  return isNew;
}

export function show(page) {
  const ticked = [...document.querySelectorAll("main :checked[id]")].map((box) => box.id);
  const scrolled = [...document.querySelectorAll("[data-keeps-scroll]")].map((pane) => [pane.id, pane.scrollTop]);
  const focused = document.activeElement.id;
  document.title = page.title;
  document.body.dataset.watch = page.body.dataset.watch;
  document.getElementById("toasts").replaceChildren(...page.getElementById("toasts").children);
  for (const part of [".top", "main"]) document.querySelector(part).replaceWith(page.querySelector(part));
  for (const id of ticked) Object.assign(document.getElementById(id) ?? {}, { checked: true });
  for (const [id, top] of scrolled) document.getElementById(id)?.scrollTo({ top });
  const stays = document.querySelector("[data-stays]")?.contains(document.getElementById(focused));
  const next = stays ? `#${focused}` : "main [autofocus], #card-body";
  (document.querySelector(next) ?? document.querySelector("main")).focus({ preventScroll: true });
  if (document.querySelector("[data-decides]")) shownAt = performance.now();
  here = location.pathname + location.search;
  document.dispatchEvent(new Event("arrived"));
}

async function load(url, { form, submitter, body, remember = true } = {}) {
  const requestNumber = ++latest;
  let response, page;
  try {
    response = await fetch(url, body && { method: "POST", body });
    page = parse(await response.text());
  } catch {
    toast("The server did not answer. What you typed is kept.").id = "unreachable"; // live.js says when it is back
    // Back and Forward have already changed the address, but the page stays.
    if (requestNumber === latest && location.pathname + location.search !== here) history.pushState(null, "", here);
    return;
  }
  forgetCardDrafts(page);
  if (form && response.ok && !page.getElementById("confirm-batch")) forgetDrafts(form, submitter, body);
  if (requestNumber !== latest || reloadForNewUser(page)) return;
  const refusal = page.getElementById("refusal");
  if (refusal && form) focusDraft(form);
  if (refusal) return toast(...refusal.childNodes);
  if (!page.querySelector("main")) return toast(`The server refused that: ${response.status} ${response.statusText}.`);
  const address = body && !response.redirected ? page.querySelector("[data-address]")?.dataset.address : response.url;
  if (remember && address && new URL(address, location).href !== location.href) history.pushState(null, "", address);
  show(page);
  if (form?.matches("[data-stays]")) scrollTo({ top: document.body.scrollHeight }); // to what was sent
}

async function visit(url, options) {
  loading += 1;
  try {
    await load(url, options);
  } finally {
    loading -= 1;
    document.dispatchEvent(new Event("visited"));
  }
}

function submit(event) {
  const { target: form, submitter } = event;
  if (!form.matches("[data-swap]")) return;
  event.preventDefault();
  if (decides(submitter) ? isBusy() : isLoading()) return;
  const body = new FormData(form, submitter);
  if (body.get("decision") === "approve" && body.getAll("items").some((id) => draftOf(id, "arguments") !== null)) {
    return toast("You have edited one of these. Approve it from its own card, since a batch sends no edits.");
  }
  if (form.id === "batch") addCardDrafts(body);
  // The cookie is the newer, if its user has signed in again in another tab. The server checks that it was they.
  body.set("signed_in_as", document.body.dataset.user);
  body.set("csrfmiddlewaretoken", document.cookie.match(/\bcsrftoken=(\w+)/)?.[1] ?? body.get("csrfmiddlewaretoken"));
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  visit(action, { form, submitter, body });
}

export function watchNavigation() {
  document.addEventListener("submit", submit);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-swap]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(link.href);
  });
  addEventListener("popstate", () => {
    if (location.pathname + location.search !== here) visit(location.href, { remember: false });
  });
}
