// The socket only says that something changed. The page then fetches itself and renews its data-live regions and
// its untouched editors, and nothing else: no draft or focus is touched.
import { renewUntouchedEditors } from "./drafts.js";
import { parse, reloadForNewUser, show, toast } from "./navigation.js";

const GAP_MS = 400;
const POLL_MS = 30_000; // in case a notification is lost, and to keep "5 min ago" true
const sources = new WeakMap();
let socket, watched, refreshing, wanted;
let generation = 0;

// A region with data-version may hold fields, so it is left alone until that changes.
// One with data-until-edited is left alone while its text is being edited.
function renew(element, fresh) {
  const text = "untilEdited" in element.dataset && element.querySelector("textarea");
  if (text && (text.value !== text.defaultValue || text === document.activeElement)) return;
  if ("version" in fresh.dataset) {
    if (element.dataset.version === fresh.dataset.version) return;
    element.dataset.version = fresh.dataset.version;
  }
  if (sources.get(element) === fresh.outerHTML) return;
  sources.set(element, fresh.outerHTML);
  const within = (selector) => [...element.querySelectorAll(selector)];
  const [toggles, targets] = ["details, [type=checkbox]", "a, button, input, summary, [tabindex]"];
  const states = within(toggles).map((toggle) => toggle.open || toggle.checked);
  const focus = within(targets).indexOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  within(toggles).forEach((toggle, index) => (toggle[toggle.matches("details") ? "open" : "checked"] = states[index]));
  within(targets)[focus]?.focus({ preventScroll: true });
}

// A row that has left is no longer renewed, so data-when-gone replaces the text that could go out of date.
// If the fresh page has the element that the row's data-gone names, that says how it ended.
function strikeOut(row, page) {
  row.classList.add("gone");
  for (const part of row.querySelectorAll("[data-when-gone]")) {
    part.textContent = part.dataset.whenGone = page.getElementById(row.dataset.gone)?.textContent ?? part.dataset.whenGone;
  }
  sources.delete(row);
}

// "append": rows keep their places, and one that has left is struck out. "keyed": they follow the server's order.
function renewRows(list, fresh) {
  const keepsPlaces = list.dataset.live === "append";
  const ids = new Set([...fresh.children].map((row) => row.id));
  for (const row of [...list.children].filter((row) => !ids.has(row.id))) {
    if (keepsPlaces) strikeOut(row, fresh.ownerDocument);
    else row.remove();
  }
  let previous = null;
  for (const row of [...fresh.children]) {
    const known = document.getElementById(row.id);
    known?.classList.remove("gone"); // an item that was passed to others may come back
    if (known) renew(known, row);
    else if (keepsPlaces) list.append(row);
    else list.insertBefore(row, previous ? previous.nextSibling : list.firstChild);
    previous = known ?? row;
  }
}

// Makes a change to the page. If that has data-follows, a reader who was at its end stays there.
export function followingTheEnd(change) {
  const follows = document.querySelector("[data-follows]") && innerHeight + scrollY > document.body.scrollHeight - 80;
  const end = () => `${document.body.scrollHeight} ${document.querySelector("[data-follows]").lastElementChild?.id}`;
  const before = follows && end();
  change();
  if (follows && end() !== before) scrollTo({ top: document.body.scrollHeight });
}

// Shows a page that the reader did not navigate to, and keeps any error notice and any menu that they have open.
function showKeepingMenu(page) {
  const [menu, focused] = [document.querySelector(".top .menu[open]"), document.activeElement];
  page.getElementById("toasts").prepend(...document.querySelectorAll("#toasts .error"));
  show(page);
  if (!menu) return;
  document.querySelector(".top .menu")?.replaceWith(menu);
  if (menu.contains(focused)) focused.focus();
}

async function fetchAndRenew() {
  const began = generation;
  // Read before the fetch, since only a request that is sent after a failure shows that the server is back.
  const unreachable = document.getElementById("unreachable");
  // The inbox's own address shows whichever item is first, so ask for the one in view.
  const { source, address } = document.querySelector("#card, [data-source]")?.dataset ?? {};
  const response = await fetch(source ?? address ?? location.href, { redirect: "error" });
  const page = parse(await response.text());
  if (began !== generation || reloadForNewUser(page)) return;
  if (response.status === 404) return showKeepingMenu(page); // it has been deleted
  if (!response.ok) return;
  if (unreachable?.isConnected) toast("The server is back. Check whether your last step took effect.");
  const typing = document.activeElement.matches("input");
  if (document.getElementById("nothing") && page.getElementById("card") && !typing) return showKeepingMenu(page);
  document.title = page.title;
  followingTheEnd(() => {
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (fresh) (region.dataset.live ? renewRows : renew)(region, fresh);
    }
    renewUntouchedEditors(page);
    document.dispatchEvent(new Event("renewed"));
  });
  if (document.querySelector("[data-settled]")) {
    for (const button of document.querySelectorAll("#card button[name], .composer button")) button.disabled = true;
  }
}

async function refresh() {
  wanted = true;
  if (refreshing) return;
  refreshing = true;
  while (wanted && !document.querySelector("[data-still], #refusal")) {
    wanted = false;
    await fetchAndRenew().catch(() => {}); // the socket's state is what reports an absent server
    await new Promise((resume) => setTimeout(resume, GAP_MS));
  }
  refreshing = false;
}

function connect(pause = 500) {
  const query = new URLSearchParams(watched.map((subject) => ["on", subject]));
  const mine = (socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?${query}`));
  const offline = (is) => document.getElementById("offline").toggleAttribute("hidden", !is);
  mine.onmessage = refresh;
  mine.onopen = () => {
    pause = 500;
    offline(false);
    refresh(); // for whatever changed while there was no socket
  };
  mine.onclose = () =>
    setTimeout(() => {
      if (socket !== mine) return;
      offline(true);
      connect(Math.min(pause * 2, 5000));
    }, pause);
}

export function stayLive() {
  generation += 1;
  wanted ||= refreshing;
  const subjects = document.body.dataset.watch.trim().split(/\s+/);
  if (!document.querySelector("[data-live]") || subjects.join() === watched?.join()) return;
  if (!watched) setInterval(refresh, POLL_MS);
  watched = subjects;
  socket?.close();
  connect();
}
