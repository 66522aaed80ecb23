// Polls the server, keeps the reader's choices, and redraws the sections that have changed.

import { readAddress, restoreScroll, writeAddress } from "./address.js";
import { devices } from "./devices.js";
import { update } from "./dom.js";
import { findings } from "./findings.js";
import { inspector, neighbour, nodes } from "./nodes.js";
import { notebooks } from "./notebooks.js";
import { pending } from "./pending.js";
import { alarm, notices, statusLine, totals } from "./status.js";
import { switchTheme } from "./theme.js";
import { askWhatIf, lostNodes, whatif } from "./whatif.js";
import { workloads } from "./workloads.js";

const POLL_MS = 2000;
const LOADING_POLL_MS = 250;
const TYPING_MS = 200;
const TIMEOUT_MS = 15000;

const $ = (id) => document.getElementById(id);
const ui = { ...readAddress(), explanations: {}, copied: null };

let status = null;
let view = null;
let outage = null;
let heardAt = Date.now();
let timer = 0;
let latestPoll = 0;
let drawnNodes = "";
let isTyping = false;

function draw() {
  update($("status"), statusLine(status, view, outage));
  update($("alert"), alarm(status, view, outage));
  update($("notices"), notices(status, view));
  $("view").hidden = !view;
  if (!view) return;
  document.title = `Ballast · ${status.cluster}`;
  for (const [id, section] of Object.entries({ totals, findings, devices, whatif, workloads, pending, notebooks, inspector })) {
    update($(id), section(view, ui, status));
  }
  // Thousands of squares are worth not building twice.
  ui.lost = new Set(lostNodes(ui));
  const inputs = JSON.stringify([[...ui.lost], view.nodes, view.labelKeys, view.nodeCount, ui.fill, ui.groupBy, ui.search]);
  if (inputs !== drawnNodes) update($("nodes"), nodes(view, ui));
  if (!drawnNodes) restoreScroll();
  drawnNodes = inputs;
  // Once the reader has touched these, their attributes no longer decide.
  for (const select of document.querySelectorAll("select[data-setting]")) {
    if (select.value !== ui[select.dataset.setting]) select.value = ui[select.dataset.setting];
  }
}

async function get(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

async function poll() {
  const thisPoll = ++latestPoll;
  const { groupBy, search, sortWorkloads, sortNotebooks } = ui;
  const answer = await get("overview", { groupBy, search, sortWorkloads, sortNotebooks }).catch((error) => ({ error }));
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
  if (!outage && view) askWhatIf(ui).then(draw);
}

function pollIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || poll(), milliseconds);
}

async function explain({ dataset: { key, namespace, name } }) {
  ui.explanations[key] = await get("explain", { namespace, name }).catch((error) => ({ error: error.message }));
  draw();
}

function choose(name, value) {
  ui[name] = value;
  isTyping = false;
  writeAddress(ui, true);
  pollIn(0);
}

/** A run of keystrokes is one step for Back. */
function filter(text) {
  ui.search = text;
  writeAddress(ui, !isTyping);
  isTyping = true;
  pollIn(TYPING_MS);
}

function inspect(node) {
  ui.node = node;
  writeAddress(ui, false);
}

const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);

function followAddress() {
  Object.assign(ui, readAddress());
  isTyping = false;
  $("search").value = ui.search;
  for (const pod of document.querySelectorAll("details.pod")) pod.open = ui.opened.includes(pod.dataset.key);
  draw();
  poll();
}

function onToggle({ target }) {
  if (!target.matches(".pod")) return;
  if (target.open !== ui.opened.includes(target.dataset.key)) {
    ui.opened = toggled(ui.opened, target.dataset.key);
    writeAddress(ui, false);
  }
  if (target.open) explain(target);
}

const ACTIONS = {
  close() {
    if ($("inspector").contains(document.activeElement)) document.querySelector(`[data-node="${CSS.escape(ui.node)}"]`)?.focus();
    inspect("");
  },
  expand({ section }) {
    choose("expanded", toggled(ui.expanded, section));
  },
  sort({ list, order }) {
    choose(list, order);
  },
  lose() {
    choose("lose", `node:${ui.node}`);
    inspect("");
    $("whatif").scrollIntoView();
  },
  theme: switchTheme,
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
  if (data?.node) inspect(data.node);
  else if (data?.action) await ACTIONS[data.action](data);
  if (data) draw();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const next = target.dataset.node && neighbour(target, key);
  if (next) {
    next.focus();
    inspect(next.dataset.node);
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
document.addEventListener("toggle", onToggle, true);
document.addEventListener("visibilitychange", () => pollIn(0));
$("search").addEventListener("input", ({ target }) => filter(target.value));
addEventListener("popstate", followAddress);

followAddress();
