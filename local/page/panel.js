// Which section is shown, and keeping it up to date.
import { $, h, plain, show } from "./dom.js";
import { isRemembered } from "./model.js";
import * as pieces from "./pieces.js";

const SECTIONS = ["threads", "thread", "graphs", "model", "outbound"];
const drafts = new Map();

export function keepCurrent(tab) {
  let queued = false;
  let drawing = Promise.resolve();
  return () => {
    if (queued) return;
    queued = true;
    drawing = drawing.then(() => ((queued = false), draw(tab))).catch(reportError);
  };
}

async function draw(tab) {
  let [section, id = ""] = location.hash.slice(1).split("/");
  const view = await tab.view(section, id);
  $("no-thread").hidden = section !== "thread" || view.thread;
  if (!SECTIONS.includes(section) || !$("no-thread").hidden) section = "threads";
  for (const each of document.querySelectorAll("[data-section]")) each.hidden = each.dataset.section !== section;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash.startsWith(`#${section}`) ? "page" : null;
  document.title = `${view.open ? `(${view.open}) ` : ""}In your browser · flowRS`;
  say($("count"), view.open);
  say($("problem"), view.problem && `${view.problem} Threads stand still until then, and nothing that is stored is lost.`);
  $("using").textContent = view.model ?? "No model";
  $("no-model").hidden = view.model || section === "model";
  $("in-use").hidden = !view.model && !isRemembered();
  $("in-use").classList.toggle("good", Boolean(view.model));
  $("in-use").firstChild.textContent = view.model ? `Threads use ${view.model}.` : "Your last choice is remembered, and not in use yet.";
  show($("unusable"), view.unusable, pieces.unusable);
  show($("thread-list"), view.threads, pieces.threadRow);
  drawGraphs(view.graphs);
  if (view.thread) drawThread(view.thread);
  show($("requests"), view.requests, pieces.request);
  if (section === "outbound") show($("own-files"), (await tab.ownFiles()).map((id) => ({ id })), pieces.ownFile);
}

function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== String(text)) element.textContent = text;
}

function drawGraphs(graphs) {
  const open = graphs.filter((graph) => graph.document);
  show($("graph-list"), graphs, pieces.graphRow);
  show($("open-graph"), open, pieces.openGraph);
  const chosen = open[0]?.id ?? ($("graph").options.length ? $("graph").value : graphs.at(-1)?.id);
  const options = [{ id: "", name: "None" }, ...graphs.map(({ id, name }) => ({ id, name: plain(name) }))];
  show($("graph"), options, ({ id, name }) => h("option", { value: id }, name));
  $("graph").value = graphs.some(({ id }) => id === chosen) ? chosen : "";
}

function drawThread({ rows, items, waits, ...thread }) {
  const title = { id: "title", thread: thread.id, tree: thread.tree, title: thread.title, live: thread.state !== "closed" };
  show($("thread-head"), [title, thread], (row) => (row === title ? pieces.threadTitle(row) : pieces.threadFacts(row)));
  show($("timeline"), rows, pieces.entry);
  show($("items"), items, pieces.item);
  $("waits").replaceChildren(...waits.map(pieces.wait));
  $("say").hidden = !title.live;
  const { thread: to, text } = $("say").elements;
  if (to.value === thread.id) return;
  drafts.set(to.value, text.value);
  [to.value, text.value] = [thread.id, drafts.get(thread.id) ?? ""];
}
