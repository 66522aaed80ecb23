// Each workload's pods by domain, worst first.

import { h } from "./dom.js";
import { count, number, percent, ZONE, policyTitle } from "./format.js";
import { badge, fullName, heading, listing, table } from "./parts.js";

const COLUMNS = [
  { title: "Workload", key: "name", first: "ascending" },
  { title: "Pods by domain", key: "pods", first: "descending" },
  { title: "Skew", key: "skew", first: "descending" },
  { title: "Loses with its largest zone", key: "loss", first: "descending" },
];

export const workloads = (view, ui) => [
  heading("Workloads", !ui.sortWorkloads && "Worst first."),
  listing("workloads", view.workloads, ui, (rows) => table(COLUMNS, rows.map(row), { list: "sortWorkloads", order: ui.sortWorkloads }),
    "No workload has pods yet. DaemonSets are left out, since they cannot be spread."),
];

function row(workload) {
  const { namespace, kind, name, placed, pending, spreads } = workload;
  const size = [kind, count(placed, "pod"), pending > 0 && `${number(pending)} pending`];
  return {
    key: `${namespace}/${kind}/${name}`,
    cells: [
      [fullName(workload), h("p.muted", null, size.filter(Boolean).join(" · "))],
      spreads.length ? spreads.map(domains) : h("span.muted", null, "No node has a zone label"),
      spreads.map(skew),
      loss(workload),
    ],
  };
}

function domains({ key, pods, pending, domainsLeftOut }) {
  const most = Math.max(...Object.values(pods));
  return h("div.spread", null,
    key !== ZONE && h("p.muted", null, key),
    h("ul.domains", null,
      Object.entries(pods).map(([name, here]) =>
        h("li", null, h("strong", null, number(here)), " ", h("span.muted", null, name),
          h("span.gauge", { style: { "--requested": percent(here, most) } }),
          Object.hasOwn(pending, name) && h("span.muted.pending", null, `${number(pending[name])} pending`))),
      domainsLeftOut > 0 && h("li.muted", null, `and ${number(domainsLeftOut)} more`),
      most === -Infinity && h("li.muted", null, "No domain can take its pods")));
}

function skew({ skew: actual, maxSkew, hard, policy, skewed, others }) {
  const source = policy ? policyTitle(policy) : hard ? "hard constraint" : "soft constraint";
  return h("div.spread", null,
    skewed ? badge("warn", `Skewed by ${actual}`) : h("span", null, actual),
    h("p.muted", null, maxSkew === null ? "no spread asked for" : `at most ${maxSkew}: ${source}`),
    others > 0 && h("p.muted", null, `counting ${count(others, "pod")} of other workloads`));
}

function loss({ placed, wouldLose, largestZone }) {
  if (!wouldLose) return h("span.muted", null, placed ? "Not in any zone" : "No pod is placed");
  return [
    wouldLose === placed && placed > 1 ? badge("bad", "Everything") : h("strong", null, percent(wouldLose, placed)),
    h("p.muted", null, `${number(wouldLose)} of ${number(placed)} in ${largestZone}`),
  ];
}
