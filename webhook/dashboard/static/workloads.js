// Each workload's pods by domain, worst first.

import { h } from "./dom.js";
import { count, number, percent, policyTitle, ZONE } from "./format.js";
import { badge, fullName, heading, listing, table } from "./parts.js";

const COLUMNS = [
  { title: "Workload", key: "name", first: "ascending" },
  { title: "Pods by domain", key: "pods", first: "descending" },
  { title: "Skew", key: "skew", first: "descending" },
  { title: "Loses with its largest zone", key: "loss", first: "descending" },
];

export const workloads = (view, ui) => [
  heading("Workloads", !ui.sortWorkloads && "Worst first: by the share of its pods that each would lose with one zone."),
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

function domains({ key, pods, pending, domainsLeftOut, outside }) {
  const most = Math.max(outside, ...Object.values(pods));
  const entry = (name, here, waiting) =>
    h("li", null, h("strong", null, number(here)), " ", h("span.muted", null, name),
      h("span.gauge", { style: { "--requested": percent(here, most) } }),
      waiting > 0 && h("span.muted.pending", null, `${number(waiting)} pending`));
  return h("div.spread", null,
    key !== ZONE && h("p.muted", null, key),
    h("ul.domains", null,
      Object.entries(pods).map(([name, here]) => entry(name, here, Object.hasOwn(pending, name) ? pending[name] : 0)),
      outside > 0 && entry(key === ZONE ? "in no zone" : "without this label", outside, 0),
      domainsLeftOut > 0 && h("li.muted", null, `and ${number(domainsLeftOut)} more`),
      !outside && !Object.keys(pods).length && h("li.muted", null, "No domain can take its pods")));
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
    wouldLose === placed ? badge("bad", "Everything") : h("strong", null, percent(wouldLose, placed)),
    h("p.muted", null, `${number(wouldLose)} of ${number(placed)} in ${largestZone}`),
  ];
}
