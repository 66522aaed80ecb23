// Pods that have no node, each of which opens into the answer of `ballast explain`.

import { h } from "./dom.js";
import { count, duration, number, pairs, policyTitle } from "./format.js";
import { badge, fullName, heading, listing, table } from "./parts.js";

const MAX_DOMAINS = 30;

export const pending = (view, ui) => [
  heading("Pending pods", "The longest wait first. Open one to see why."),
  listing("pending", view.pending, ui, (rows) => rows.map((pod) => entry(pod, ui)), "Every pod has a node."),
];

function entry(pod, ui) {
  const key = `${pod.namespace}/${pod.name}`;
  return h("details.pod", { "data-key": key, "data-namespace": pod.namespace, "data-name": pod.name, open: ui.opened.includes(key) },
    h("summary", null,
      fullName(pod),
      pod.pods > 1 && h("span.muted", null, `and ${number(pod.pods - 1)} more like it`),
      pod.heldByPolicy && badge("warn", "Held by a CapacityPolicy"),
      pod.gated && badge("plain", "Scheduling gates"),
      pairs(pod.pinnedTo) && badge("plain", `Pinned to ${pairs(pod.pinnedTo)}`),
      h("span.muted.waiting", null, `waiting ${duration(pod.waitingSeconds)}`),
      h("span.muted.says", null, pod.schedulerSays || "No scheduler has reported on it.")),
    h("div.explanation", null,
      explanation(ui.explanations[key]),
      h("p.muted", null, "In a terminal: ", h("code", null, `ballast explain -n ${pod.namespace} ${pod.name}`))));
}

function explanation({ cause, explanation: answer, reasonsLeftOut, error } = {}) {
  if (!answer) return error ? h("p.muted", null, error) : h("p.muted", null, h("progress", { "aria-label": "Checking each node" }), " Checking each node…");
  const choice = pairs(answer.choice);
  return [
    cause ? causeAndStep(cause) : h("p", null, `It now has a node: ${answer.node}.`),
    answer.notModelled.length > 0 && h("p", null, `Not evaluated: ${answer.notModelled.join(", ")}.`),
    h("details", { "data-key": "nodes" },
      h("summary", null, "Each node, the closest first"),
      table(["Node", "Room", "Verdict"], answer.nodes.map(verdict)),
      reasonsLeftOut.map(([reasons, nodes]) =>
        h("p.muted", null, `And ${count(nodes, "more node")}: ${reasons || "could take the pod"}.`))),
    answer.rules.length > 0 && h("details", { "data-key": "rules" },
      h("summary", null, "Each domain"),
      h("p", null,
        choice ? `Ballast would pin a new such pod to ${choice}` : "Ballast would not pin a new such pod",
        ` (${answer.reason}): ${answer.meaning}.`),
      answer.rules.map(rule)),
  ];
}

const causeAndStep = ({ text, nextStep, command }) =>
  h("div.cause", null,
    h("p", null, h("strong", null, text)),
    h("p", null, nextStep),
    command && h("p", null, h("code", null, command)));

function verdict({ node, room, objections }) {
  const lines = objections.map(({ reason, detail }) => h("div", null, reason, detail && h("span.muted", null, ` (${detail})`)));
  return { key: node, cells: [node, number(room), lines.length ? lines : "could take the pod"] };
}

const rule = ({ topologyKey, maxSkew, whenUnsatisfiable, counts, policy, domains }) => [
  h("p.muted", null, `${topologyKey}: maxSkew ${maxSkew}, ${whenUnsatisfiable}, counting ${counts}`, policy && `, under ${policyTitle(policy)}`),
  table(["Domain", "Pods", "Room", "Verdict"], domains.slice(0, MAX_DOMAINS).map(({ name, pods, room, chosen, why }) => ({
    key: name,
    cells: [name, pods ?? "–", number(room), [why, " ", chosen && badge("good", "chosen")]],
  }))),
  domains.length > MAX_DOMAINS && h("p.muted", null, `And ${count(domains.length - MAX_DOMAINS, "more domain")}.`),
];
