// Polls the server, keeps the reader's choices, and redraws the sections that have changed.

import { update } from "./dom.js";
import { findings } from "./findings.js";
import { RESOURCES, ZONE } from "./format.js";
import { inspector, neighbour, nodes } from "./nodes.js";
import { notebooks } from "./notebooks.js";
import { pending } from "./pending.js";
import { alarm, notices, statusLine, totals } from "./status.js";
import { workloads } from "./workloads.js";

const POLL_MS = 2000;
const LOADING_POLL_MS = 250;
const TYPING_MS = 200;
const TIMEOUT_MS = 15000;
const IN_ADDRESS = { groupBy: ZONE, fill: "cpu", search: "" }; // With their defaults.

const $ = (id) => document.getElementById(id);
const address = new URLSearchParams(location.search);
const ui = { expanded: [], explanations: {}, node: null, copied: null };
for (const [name, fallback] of Object.entries(IN_ADDRESS)) ui[name] = address.get(name) || fallback;
if (!Object.hasOwn(RESOURCES, ui.fill)) ui.fill = IN_ADDRESS.fill;

let status = null;
let view = null;
let outage = null;
let heardAt = Date.now();
let timer = 0;
let latestPoll = 0;
let drawnNodes = "";

function draw() {
  update($("status"), statusLine(status, view, outage));
  update($("alert"), alarm(status, view, outage));
  update($("notices"), notices(status, view));
  $("view").hidden = !view;
  if (!view) return;
  document.title = `Ballast · ${status.cluster}`;
  for (const [id, section] of Object.entries({ totals, findings, workloads, pending, notebooks, inspector })) {
    update($(id), section(view, ui, status));
  }
  // Thousands of squares are worth not building twice.
  const inputs = JSON.stringify([view.nodes, view.labelKeys, view.nodeCount, ui.fill, ui.groupBy, ui.search]);
  if (inputs !== drawnNodes) update($("nodes"), nodes(view, ui));
  drawnNodes = inputs;
}

async function get(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

async function poll() {
  const thisPoll = ++latestPoll;
  const answer = await get("overview", { groupBy: ui.groupBy, search: ui.search }).catch((error) => ({ error }));
  if (thisPoll !== latestPoll) return; // The reader has since asked for something else.
  if (answer.error) {
    outage = { since: heardAt, cause: answer.error.message };
  } else {
    ({ status, view } = answer);
    [outage, heardAt] = [null, Date.now()];
  }
  pollIn(view || outage ? POLL_MS : LOADING_POLL_MS);
  draw();
  if (!outage) document.querySelectorAll("details.pod[open]").forEach(explain);
}

function pollIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || poll(), milliseconds);
}

async function explain({ dataset: { key, namespace, name } }) {
  ui.explanations[key] = await get("explain", { namespace, name }).catch((error) => ({ error: error.message }));
  draw();
}

function choose(name, value, wait = 0) {
  ui[name] = value;
  const chosen = Object.keys(IN_ADDRESS).filter((each) => ui[each] !== IN_ADDRESS[each]);
  const url = new URL(location);
  url.search = new URLSearchParams(chosen.map((each) => [each, ui[each]]));
  history.replaceState(null, "", url);
  pollIn(wait);
}

const ACTIONS = {
  close() {
    if ($("inspector").contains(document.activeElement)) document.querySelector(`[data-node="${CSS.escape(ui.node)}"]`)?.focus();
    ui.node = null;
  },
  expand({ section }) {
    ui.expanded = ui.expanded.includes(section) ? ui.expanded.filter((each) => each !== section) : [...ui.expanded, section];
  },
  theme() {
    const style = document.documentElement.style;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  },
  async copy({ kind }) {
    const { policy } = view.findings.find((finding) => finding.kind === kind);
    const outcome = await navigator.clipboard.writeText(policy).then(() => "✓ Copied", () => "✕ Copy it by hand");
    ui.copied = { kind, outcome };
    setTimeout(() => {
      ui.copied = null;
      draw();
    }, POLL_MS);
  },
};

document.addEventListener("click", async ({ target }) => {
  const data = target.closest("button")?.dataset;
  if (data?.node) ui.node = data.node;
  else if (data?.action) await ACTIONS[data.action](data);
  if (data) draw();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const next = target.dataset.node && neighbour(target, key);
  if (next) {
    next.focus();
    ui.node = next.dataset.node;
  } else if (key === "Escape" && ui.node) {
    ACTIONS.close();
  } else if (key === "/" && !target.matches("input, select")) {
    $("search").focus();
  } else {
    return;
  }
  event.preventDefault();
  if (view) update($("inspector"), inspector(view, ui));
});

document.addEventListener("change", ({ target }) => target.dataset.setting && choose(target.dataset.setting, target.value));
document.addEventListener("toggle", ({ target }) => target.matches(".pod[open]") && explain(target), true);
document.addEventListener("visibilitychange", () => pollIn(0));
$("search").value = ui.search;
$("search").addEventListener("input", ({ target }) => choose("search", target.value, TYPING_MS));

draw();
poll();
