// The nodes in their groups. Each node is a card in a small cluster, and a small square in a large one.

import { h } from "./dom.js";
import { amount, amounts, count, number, percent, resourceName, RESOURCES, ZONE } from "./format.js";
import { badge, empty, gauge, heading, menu, shares, table } from "./parts.js";

const MAX_CARDS = 60;
const MAX_PIPS = 16;
const DEVICE_LABELS = { gpu: "GPU", mig: "MIG", share: "Share" };
const HEALTH = {
  ready: { tone: "good", text: "Ready" },
  tainted: { tone: "plain", text: "Tainted", mark: "T" },
  cordoned: { tone: "warn", text: "Cordoned", mark: "C" },
  "not-ready": { tone: "bad", text: "Not ready", mark: "✕" },
};

const unusableGpus = (node) => node.usage.gpu?.[3] ?? 0;
const everyNode = (view) => view.nodes.groups.flatMap((group) => group.nodes);

export function nodes(view, ui) {
  const { groups, groupBy, groupsLeftOut } = view.nodes;
  const { labelKeys, usage, nodeCounts } = view.whole;
  const all = everyNode(view);
  const isDense = all.length > MAX_CARDS;
  const keys = [...new Set([ZONE, ui.groupBy, ...labelKeys])].sort().map((key) => [key, key]);
  const fills = Object.entries(RESOURCES).filter(([resource]) => !(resource in DEVICE_LABELS) || usage.all[resource]);
  const head = heading("Nodes", "Filled by what pods request. A group's figures count all of its nodes.",
    isDense && menu("Fill by", "fill", fills, ui.fill),
    menu("Group by", "groupBy", keys, ui.groupBy));
  if (!nodeCounts.all) return [head, empty("This cluster has no nodes. They appear here as they register.")];
  if (!all.length) return [head, empty(`None of the ${number(nodeCounts.all)} matches “${view.workloads.search}”.`)];

  return [
    head,
    h("div.groups", null, groups.map((group) =>
      h("div.card.group", { "data-key": JSON.stringify(group.value), role: "group", "aria-label": groupName(group.value, groupBy) },
        groupHeading(group, groupBy),
        h(isDense ? "div.squares" : "div.cards", null, group.nodes.map((node, index) =>
          // Tab stops once in each group. The arrow keys move from node to node.
          (isDense ? square : card)(node, ui, {
            type: "button", "data-key": node.name, "data-node": node.name, "data-lost": ui.lost.has(node.name), tabindex: index ? -1 : 0,
          })))))),
    groupsLeftOut > 0 && h("p.notice", null, `${count(groupsLeftOut, "more group")} not drawn. The filter finds them.`),
    legend(isDense, usage.all.gpu),
  ];
}

/** The figures count every node of the group, as `ballast capacity --group-by` does. */
function groupHeading({ value, size, usage, nodes: matching }, groupBy) {
  const requested = ["cpu", "memory"].map((each) => `${RESOURCES[each]} ${percent(usage[each][1], usage[each][0])}`);
  return h("div.group-heading", null,
    h("h3", null, groupName(value, groupBy)),
    h("p.muted", null, [count(size, "node"), ...requested].join(" · "),
      matching.length < size && ` · the filter shows ${number(matching.length)}`));
}

const groupName = (value, groupBy) => (value === null ? `No ${groupBy}` : value || "(empty value)");

function card(node, _, attributes) {
  const { tone, text } = HEALTH[node.health];
  const row = (label, picture, figure) => h("span.meter", null, h("span.muted", null, label), picture, h("span", null, figure));
  const { cpu, memory, pods, ...devices } = node.usage;
  return h(`button.node.${node.health}`, attributes,
    h("span.name", null, node.name),
    row("CPU", gauge(cpu), percent(cpu[1], cpu[0])),
    row("Mem", gauge(memory), percent(memory[1], memory[0])),
    Object.entries(devices).map(([kind, use]) =>
      row(DEVICE_LABELS[kind] ?? h("abbr", { title: resourceName(kind) }, "DRA"), use[0] > MAX_PIPS ? gauge(use) : pips(use), `${use[1]}/${use[0]}`)),
    h("span.flags", null,
      node.health !== "ready" && badge(tone, text),
      node.reserve && badge("plain", "Reserve"),
      unusableGpus(node) > 0 && badge("warn", `${count(unusableGpus(node), "GPU")} unusable`)));
}

const pips = ([allocatable, requested, , unusable]) =>
  h("span.pips", null, Array.from({ length: allocatable }, (_, index) =>
    h(index < requested ? "span.pip.taken" : index >= allocatable - unusable ? "span.pip.unusable" : "span.pip")));

function square(node, ui, attributes) {
  const usage = node.usage[ui.fill] ?? [0, 0, 0];
  const { text, mark } = HEALTH[node.health];
  const hasUnusableGpus = unusableGpus(node) > 0 && (node.health === "ready" || node.health === "tainted");
  const label = `${node.name}, ${text}, ${RESOURCES[ui.fill]} ${percent(usage[1], usage[0])}`
    + (hasUnusableGpus ? `, ${count(unusableGpus(node), "GPU")} unusable` : "")
    + (node.reserve ? ", holds a reserve" : "");
  return h(`button.square.${hasUnusableGpus ? "unusable-gpus" : node.health}`,
    { ...attributes, title: label, "aria-label": label, style: shares(usage) }, hasUnusableGpus ? "!" : mark);
}

function legend(isDense, hasGpus) {
  const entry = (sample, text) => h("li", null, sample, text);
  const marked = (kind, mark, text) => entry(h(`span.square.${kind}`, { "aria-hidden": "true" }, mark), text);
  return h("ul.legend.muted", { "data-key": "legend" },
    entry(gauge([1, 1, 0]), "requested"),
    entry(gauge([1, 0, 1]), "headroom kept by a CapacityPolicy"),
    hasGpus && (isDense ? marked("unusable-gpus", "!", "has unusable GPUs") : entry(h("span.pip.unusable"), "free GPU that no pod here could use")),
    isDense && Object.entries(HEALTH).map(([kind, { mark, text }]) => mark && marked(kind, mark, text.toLowerCase())),
    h("li", null, "Click a node for its figures. The arrow keys move to the next node, and Enter leads to its what-if."));
}

export function inspector(view, ui) {
  const node = ui.node && everyNode(view).find((each) => each.name === ui.node);
  if (!node) return null;
  const { tone, text } = HEALTH[node.health];
  const rows = Object.entries(node.usage).map(([resource, [allocatable, requested, headroom]]) => ({
    key: resource,
    cells: [resourceName(resource), ...[allocatable, requested, allocatable - requested, headroom].map((each) => amount(resource, each))],
  }));
  return h("div.card", null,
    h("div.inspector-heading", null,
      h("h2.name", null, node.name), badge(tone, text),
      h("button", { type: "button", "data-action": "close" }, "Close")),
    table(["Resource", "Allocatable", "Requested", "Free", "Headroom"], rows),
    node.reserve && h("p", null, `Of the free room, a reserve holds ${amounts(node.reserve)}. It gives way to other pods.`),
    h("p", null, h("button", { type: "button", "data-action": "lose" }, "What if it is lost?")),
    unusableGpus(node) > 0 && h("p", null, `Too little is free here for any known pod to take ${number(unusableGpus(node))} of the free GPUs.`));
}

/** The node that an arrow key, Home or End moves to from this one, if there is one. */
export function neighbour(button, key) {
  const all = [...document.querySelectorAll("[data-node]")];
  const columns = getComputedStyle(button.parentElement).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  if (step) return all[all.indexOf(button) + step];
  return { Home: button.parentElement.firstChild, End: button.parentElement.lastChild }[key];
}
