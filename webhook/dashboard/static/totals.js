// The cluster in a few figures, and a sentence that says which nodes they count.

import { h } from "./dom.js";
import { amount, count, number, percent, RESOURCES } from "./format.js";
import { badge, gauge } from "./parts.js";

export function totals({ whole, workloads }) {
  const { nodeCounts, usage, reserve, pendingPods } = whole;
  const figure = (title, value, ...rest) => h("div.total", null, h("h2", null, title), h("p.value", null, value), rest);
  const requested = ["cpu", "memory", "gpu"].filter((resource) => usage.all[resource]).map((resource) => {
    const [allocatable, taken] = usage.all[resource];
    return figure(`${RESOURCES[resource]} requested`,
      [percent(taken, allocatable), h("small", null, `${amount(resource, taken)} of ${amount(resource, allocatable)}`)],
      gauge(usage.all[resource]),
      nodeCounts.notReady > 0 && shareOn("Ready", usage.healthy[resource]),
      nodeCounts.schedulable < nodeCounts.all - nodeCounts.notReady && shareOn("schedulable", usage.schedulable[resource]),
      reserve.held[resource] > 0 && h("p.muted", null, `${amount(resource, reserve.held[resource])} more is held in reserve`));
  });
  return h("div.card.totals", null,
    figure("Nodes", [number(nodeCounts.all), nodeCounts.notReady > 0 && badge("bad", `${number(nodeCounts.notReady)} not ready`)]),
    requested,
    figure("Workloads", number(workloads.total)),
    figure("Pending pods", number(pendingPods)),
    whatIsCounted(nodeCounts, workloads.search));
}

const shareOn = (kind, use) =>
  h("p.muted", null, use ? `${percent(use[1], use[0])} on the ${kind} nodes` : `None is on a ${kind} node`);

function whatIsCounted({ all, schedulable, notReady, cordoned, tainted }, search) {
  const states = Object.entries({ schedulable, "not ready": notReady, cordoned, tainted })
    .filter(([, nodes]) => nodes).map(([state, nodes]) => `${number(nodes)} ${state}`);
  const sentences = [
    schedulable < all && `The totals count ${all > 1 ? "all " : ""}${count(all, "node")}: ${states.join(", ")}.`,
    search && "The filter does not change the totals or the findings, which cover the whole cluster.",
  ].filter(Boolean);
  return sentences.length > 0 && h("p.muted.counted", null, sentences.join(" "));
}
