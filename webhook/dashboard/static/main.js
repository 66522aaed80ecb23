// Polls the server, keeps the reader's choices, and redraws the sections that have changed.

import { readAddress, writeAddress } from "./address.js";
import { devices } from "./devices.js";
import { update } from "./dom.js";
import { findings } from "./findings.js";
import { drains, moves } from "./moves.js";
import { inspector, neighbour, nodes } from "./nodes.js";
import { notebooks } from "./notebooks.js";
import { pending } from "./pending.js";
import { get } from "./requests.js";
import { reserve } from "./reserve.js";
import { currentPlace, holdSavedPlace, keepingPlace, releasePlace, showMatches } from "./scrolling.js";
import { alarm, notices, statusLine } from "./status.js";
import { switchTheme } from "./theme.js";
import { totals } from "./totals.js";
import { askWhatIf, lostNodes, whatif, whatIfReply } from "./whatif.js";
import { workloads } from "./workloads.js";

const POLL_MS = 2000;
const LOADING_POLL_MS = 250;
const TYPING_MS = 200;
// The server does slow work in the background, so it replies well within this time unless it has hung.
const HUNG_AFTER_MS = 3000;
// Each function draws the element whose id is its name.
const SECTIONS = { totals, findings, devices, moves, drains, whatif, reserve, workloads, pending, notebooks, inspector };

const $ = (id) => document.getElementById(id);
const ui = { ...readAddress(), explanations: {}, copied: null };

let status = null;
let view = null;
let outage = null;
let heardAt = Date.now();
let timer = 0;
let latestPoll = 0;
let drawnNodes = "";
let drawnSearches = "";
let isTyping = false;

function draw() {
  // The what-if rows come in a reply of their own, so they can be filtered a moment after the rest.
  const searches = JSON.stringify([view?.workloads.search, whatIfReply(ui)?.workloads?.search]);
  const before = isTyping && searches !== drawnSearches && currentPlace();
  drawnSearches = searches;
  keepingPlace(drawSections);
  if (before && view) showMatches(before, sectionsWithMatches());
}

function drawSections() {
  update($("status"), statusLine(status, view, outage));
  update($("alert"), alarm(status, view, outage));
  update($("notices"), notices(status, view, outage));
  $("view").hidden = !view;
  if (!view) return;
  document.title = `Ballast · ${status.cluster}`;
  for (const [id, section] of Object.entries(SECTIONS)) update($(id), section(view, ui, status));
  // Building thousands of squares is slow, so the nodes are drawn only when their inputs change.
  ui.lost = new Set(lostNodes(ui));
  const inputs = JSON.stringify([[...ui.lost], view.nodes, view.whole.labelKeys, view.whole.nodeCounts, ui.fill, ui.groupBy, view.workloads.search]);
  if (inputs !== drawnNodes) update($("nodes"), nodes(view, ui));
  drawnNodes = inputs;
  // A menu that the reader has used ignores the `selected` attribute, so its value is set too.
  for (const select of document.querySelectorAll("select[data-setting]")) {
    if (select.value !== ui[select.dataset.setting]) select.value = ui[select.dataset.setting];
  }
}

function sectionsWithMatches() {
  if (!view.workloads.search) return [];
  const lists = { ...view, whatif: whatIfReply(ui)?.workloads };
  return [...document.querySelectorAll("main section")].map(({ id }) => id).filter((id) => lists[id]?.matching > 0);
}

const queryOf = ({ groupBy, search, sortWorkloads, sortNotebooks }) => `${new URLSearchParams({ groupBy, search, sortWorkloads, sortNotebooks })}`;

async function poll() {
  const [thisPoll, sentAt] = [++latestPoll, Date.now()];
  const query = queryOf(ui);
  const watchdog = setInterval(() => heardAt <= sentAt && reportHang(), HUNG_AFTER_MS);
  const reply = await get("overview", query).catch((error) => ({ error }));
  clearInterval(watchdog);
  if (thisPoll !== latestPoll) return; // The reader has since asked for something else.
  $("busy").hidden = query === queryOf(ui);
  if (reply.error) {
    outage = { since: heardAt, cause: reply.error.message };
  } else {
    ({ status, view } = reply);
    [outage, heardAt] = [null, Date.now()];
  }
  pollIn(view || outage ? POLL_MS : LOADING_POLL_MS);
  if (!outage && view) askWhatIf(ui, draw);
  draw();
  if (!outage) document.querySelectorAll("details.pod[open]").forEach(explain);
}

function reportHang() {
  outage = { since: heardAt, cause: "it has not replied", isWaiting: true };
  draw();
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
  $("busy").hidden = false;
  releasePlace();
  writeAddress(ui, true);
  pollIn(0);
}

/** Back undoes a whole run of keystrokes at once. */
function filter(text) {
  ui.search = text;
  $("busy").hidden = false;
  writeAddress(ui, !isTyping);
  isTyping = true;
  releasePlace();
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
  holdSavedPlace();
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
    document.querySelector('[data-setting="lose"]').focus({ preventScroll: true });
    $("whatif").scrollIntoView();
  },
  theme: switchTheme,
  async copy({ kind }) {
    const { policy } = view.whole.findings.find((finding) => finding.kind === kind);
    const outcome = await navigator.clipboard.writeText(policy).then(() => "✓ Copied", () => "✕ Copy it by hand");
    ui.copied = { kind, outcome };
    setTimeout(() => {
      ui.copied = null;
      draw();
    }, POLL_MS);
  },
};

document.addEventListener("click", async ({ target, detail: clicks }) => {
  const data = target.closest("button")?.dataset;
  if (!data) return;
  releasePlace();
  if (data.node) inspect(data.node);
  else if (data.action) await ACTIONS[data.action](data);
  draw();
  // Enter and Space count as no click. The inspector is last on the page, which is too far to reach with Tab.
  if (data.node && !clicks) document.querySelector('[data-action="lose"]').focus();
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

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.setting) return;
  choose(target.dataset.setting, target.value);
  draw();
});
document.addEventListener("toggle", onToggle, true);
document.addEventListener("visibilitychange", () => pollIn(0));
$("search").addEventListener("input", ({ target }) => filter(target.value));
addEventListener("popstate", followAddress);

followAddress();
