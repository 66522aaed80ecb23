// The findings: what Ballast would gain here, and the policy that would bring it about.

import { h } from "./dom.js";
import { number } from "./format.js";
import { empty, heading } from "./parts.js";

const FIRST_CASES = 3;

export function findings(view, ui, status) {
  const found = view.whole.findings;
  // The culler's settings are a ConfigMap, which needs no CRD.
  const needsCrds = found.some(({ kind, policy }) => policy && kind !== "IdleNotebooks");
  const notebooks = view.notebooks ? ", and no notebook is known to be idle" : "";
  return [
    heading("What Ballast would gain here", "Nothing is applied from this page."),
    status.lacksCrds && needsCrds && h("p.notice", { "data-key": "install" },
      h("strong", null, "This cluster lacks Ballast's CRDs, "), "so kubectl would refuse a policy. Install Ballast with its CRDs first."),
    found.length
      ? h("div.findings", null, found.map((finding) => card(finding, ui)))
      : empty(view.whole.nodeCounts.all
        ? `Nothing at present: no workload is skewed, no GPU is unusable${notebooks}.`
        : "Nothing to judge until the cluster has nodes."),
  ];
}

function card({ kind, title, gain, cases, policy, advice, count }, ui) {
  const rest = cases.slice(FIRST_CASES);
  const isCut = kind !== "UnusableGpus" && count > cases.length;
  return h("article.card.finding", { "data-key": kind },
    h("h3", null, title),
    h("p", null, gain),
    list(cases.slice(0, FIRST_CASES)),
    rest.length > 0 && h("details", { "data-key": "rest" },
      h("summary", null, `${number(rest.length)} more${isCut ? `, of the worst ${cases.length}` : ""}`), list(rest)),
    h("p.muted.advice", { "data-key": "advice" }, withCode(advice)),
    policy && h("div.policy", { "data-key": "policy" },
      h("details", null, h("summary", null, "Show the policy"), h("pre", { tabindex: 0 }, policy)),
      h("button", { type: "button", "data-action": "copy", "data-kind": kind, "aria-live": "polite" },
        ui.copied?.kind === kind ? ui.copied.outcome : "Copy policy")));
}

/** The advice puts commands between backticks. */
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", null, part) : part));

const list = (cases) =>
  h("ul", null, cases.map(({ kind, name, fact }) =>
    h("li", null, h("span.name", { title: kind }, name), " ", h("span.muted", null, fact))));
