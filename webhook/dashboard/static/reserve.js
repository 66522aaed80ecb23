// Each ReservePolicy's status, and the room that pause pods hold. Hidden if there is no reserve.

import { h } from "./dom.js";
import { amounts, count, number, pairs } from "./format.js";
import { badge, heading, muted, table } from "./parts.js";

// What the reason of a condition means. Any other reason is shown as it is.
const REASONS = {
  Covered: "Every loss is covered",
  TooLittleRoom: "Too little room",
  NothingProtected: "Nothing is protected",
  Held: "The room is held",
  WaitingForNodes: "Waiting for nodes",
  NodesToAdd: "Nodes must be added",
  OverCap: "Over the cap",
  WriteFailed: "Pause pods are refused",
  Audit: "Audit only",
  Outage: "A domain is down",
};
const COLUMNS = ["Domain", "If it is lost", "Room to keep in it", "Held in it", "Nodes to add"];

export function reserve({ whole: { reserve: { policies, held, holdingPods, waitingPods } } }) {
  if (!policies.length && !holdingPods && !waitingPods) return null;
  const remark = [
    holdingPods ? `${count(holdingPods, "pause pod")} ${holdingPods > 1 ? "hold" : "holds"} ${amounts(held)}.` : "No pause pod holds any room.",
    waitingPods > 0 && `${count(waitingPods, "pause pod")} ${waitingPods > 1 ? "wait" : "waits"} for a node.`,
    "Pause pods give way to other pods, so this page counts their room as free.",
  ];
  return [heading("Reserve", remark.filter(Boolean).join(" ")), policies.map(policyCard)];
}

function policyCard({ name, topologyKey, isAudit, error, status }) {
  const conditions = (status?.conditions ?? []).filter(({ type }) => type !== "Valid");
  const distinct = [...new Map(conditions.map((each) => [each.reason, each])).values()];
  return h("div.card.reserve", { "data-key": name },
    h("div.about", null,
      h("h3", null, `ReservePolicy ${name} `, !error && distinct.map((each) => [conditionBadge(each), " "])),
      error ? h("p", null, badge("bad", "Invalid"), ` It holds nothing: ${error}`) : [
        h("p.muted", null, `It ${isAudit ? "works out" : "keeps"} the room for the loss of any one ${topologyKey}`,
          status?.protectedWorkloads > 0 && `, for ${count(status.protectedWorkloads, "workload")}`, "."),
        !status && h("p", null, "Ballast has not written a status for this policy yet. If that lasts, check that Ballast is running."),
        distinct.map(({ reason, message }) => message && h("p", null, `${REASONS[reason] ?? reason}: ${message}.`)),
      ],
      workloadList("cannotFollow", "Protected workloads that no room would bring back", status?.cannotFollow),
      workloadList("rivals", "Unprotected workloads that get room, because they could take it first", status?.rivals)),
    status?.domains && table(COLUMNS, status.domains.map(domainRow)));
}

const conditionBadge = ({ status, reason }) =>
  badge(status === "True" ? "good" : reason === "Audit" ? "plain" : "warn", REASONS[reason] ?? reason);

const workloadList = (key, title, lines) => lines && h("details", { "data-key": key },
  h("summary", null, `${title} (${number(lines.length)})`),
  h("ul", null, lines.map((line) => h("li", null, line))));

function domainRow({ name, covered, reserve: wanted, held, missing, nodesToAdd, downSince }) {
  const room = (quantities) => pairs(quantities ?? {}) || muted("none");
  return {
    key: name,
    cells: [
      h("span.name", null, name),
      downSince
        ? [badge("bad", "Down"), h("p.muted", null, `since ${downSince}`)]
        : badge(covered ? "good" : "warn", covered ? "Covered" : "Not covered"),
      [room(wanted), pairs(missing ?? {}) && h("p.muted", null, `its nodes lack ${pairs(missing)}`)],
      room(held),
      nodesToAdd?.join("; ") ?? muted("none"),
    ],
  };
}
