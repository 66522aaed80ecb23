// The pods that Ballast is moving, and the nodes that are being drained. Hidden if there are none.

import { h } from "./dom.js";
import { count, duration, number, pairs, someOf } from "./format.js";
import { badge, fullName, heading, listing, muted, table } from "./parts.js";

const MOVE_COLUMNS = ["Workload", "Moved for", "Old pod", "Waiting for", "Time so far"];
const DRAIN_COLUMNS = ["Node", "State", "Pods left", "Budgets that allow no eviction"];
const AUTOSCALERS = { "karpenter.sh/disrupted": "Karpenter", ToBeDeletedByClusterAutoscaler: "Cluster Autoscaler" };
// Ballast ends a move within seconds of its deadline.
const OVERDUE_AFTER = 60;

export const moves = (view, ui) => view.moves.total > 0 && [
  heading("Moves in progress", "Ballast starts the replacement first. The old pod serves until then."),
  listing("moves", view.moves, ui, (rows) => table(MOVE_COLUMNS, rows.map(moveRow))),
];

export const drains = (view, ui) => view.drains.total > 0 && [
  heading("Drains in progress", "Nodes that still have pods, and that are cordoned or that an autoscaler is removing."),
  listing("drains", view.drains, ui, (rows) => table(DRAIN_COLUMNS, rows.map(drainRow))),
];

function moveRow(move) {
  const { namespace, kind, pod, node, isForDrain, destination, waitingFor, seconds, secondsLeft } = move;
  return {
    key: `${namespace}/${pod}`,
    cells: [
      [fullName(move), h("p.muted", null, kind)],
      [isForDrain ? "A drain" : "Rebalancing", pairs(destination) && h("p.muted", null, `to ${pairs(destination)}`)],
      [pod, h("p.muted", null, `on ${node}`)],
      waitingFor,
      [seconds === null ? muted("not known") : duration(seconds), secondsLeft !== null && deadline(secondsLeft)],
    ],
  };
}

function deadline(secondsLeft) {
  if (secondsLeft >= -OVERDUE_AFTER) return h("p.muted", null, `${duration(Math.max(0, secondsLeft))} until its deadline`);
  return [" ", badge("bad", "Overdue"),
    h("p.muted", null, `Its deadline passed ${duration(-secondsLeft)} ago. Check that Ballast is running.`)];
}

function drainRow({ node, taint, pods, moving, terminating, budgets }) {
  const leaving = [moving > 0 && `${number(moving)} being replaced first`, terminating > 0 && `${number(terminating)} terminating`];
  return {
    key: node,
    cells: [
      h("span.name", null, node),
      taint ? `${AUTOSCALERS[taint] ?? "An autoscaler"} is removing it` : "Cordoned",
      [count(pods, "pod"), h("p.muted", null, leaving.filter(Boolean).join(", ") || "none is leaving now")],
      someOf(budgets) || muted("none"),
    ],
  };
}
