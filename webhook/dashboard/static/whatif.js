// The cluster without one zone or one node: what goes down, what recovers, and what would fix it.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { choice } from "./nodes.js";
import { badge, empty, fullName, heading, listing, table } from "./parts.js";

const COLUMNS = ["Workload", "Outcome", "Lost", "Keep serving", "Replaced", "Pending", "Remedy"];

let zones = [];
let known = null; // The last reply, and the question that it answers.
let asking = null;

/** `ui.lose` is `zone:NAME` or `node:NAME`. Where Ballast is not installed, stock comes first. */
function questionOf(ui, status) {
  const [, kind, name] = ui.lose.match(/^(zone|node):(.+)$/s) ?? [];
  const stock = ui.assume ? ui.assume === "stock" : Boolean(status.lacksBallast);
  return { kind, name, stock, query: `${new URLSearchParams(kind ? { [kind]: name, stock } : {})}` };
}

const replyTo = ({ query }) => (known?.query === query ? known : null);

/** It has no time limit, since a large cluster takes a while. */
export async function askWhatIf(ui, status) {
  const { query } = questionOf(ui, status);
  if (asking === query) return;
  asking = query;
  const reply = await fetch(`api/whatif?${query}`).then((response) => response.json()).catch(() => ({ error: "the dashboard gave no answer" }));
  if (asking !== query) return;
  [known, zones, asking] = [{ ...reply, query }, reply.zones ?? zones, null];
}

export const lostNodes = (ui, status) => replyTo(questionOf(ui, status))?.answer?.scenarios[0].nodes ?? [];

export function whatif(view, ui, status) {
  const question = questionOf(ui, status);
  const choices = new Map([["", "Nothing"], ...zones.map((zone) => [`zone:${zone}`, `Zone ${zone}`])]);
  if (question.kind && !choices.has(ui.lose)) choices.set(ui.lose, `${question.kind === "node" ? "Node" : "Zone"} ${question.name}`);
  const fallback = status.lacksBallast ? ["stock", "ballast"] : ["ballast", "stock"];
  const sides = { ballast: "With Ballast", stock: "Stock Kubernetes" };
  return [
    heading("What if", "Nothing is changed in the cluster.",
      choice("Lose", "lose", [...choices], ui.lose),
      choice("Assume", "assume", [[ui.assume === fallback[0] ? ui.assume : "", sides[fallback[0]]], [fallback[1], sides[fallback[1]]]], ui.assume)),
    question.kind ? body(replyTo(question), question, ui) : empty("Choose a zone here, or a node on the map, to see the cluster without it."),
  ];
}

function body(reply, { kind, name }, ui) {
  if (!reply) return empty("Placing the replacements…");
  if (reply.error) return h("p.notice", { "data-key": "error" }, `No answer: ${reply.error}.`);
  const { scenarios: [scenario], unreadable, skipped, assumptions } = reply.answer;
  const { totals, stock } = scenario;
  const rows = { total: reply.workloadCount, matching: reply.workloadCount, rows: scenario.workloads };
  const search = ui.search.trim().toLowerCase();
  if (search) {
    rows.rows = rows.rows.filter((each) => `${each.namespace}/${each.name}`.toLowerCase().includes(search));
    rows.matching = rows.rows.length;
  }
  return [
    h("p.verdict", { "data-key": "verdict", role: "status" },
      verdict(scenario, unreadable.length + skipped.length), " ",
      `Without ${kind} ${name}: ${count(scenario.nodes.length, "node")} and ${count(totals.lost, "pod")} lost, ${pending(totals)} Pending`,
      stock ? `; ${pending(stock)} under stock Kubernetes.` : "."),
    unreadable.length > 0 && h("p.notice", { "data-key": "unreadable" }, `This may be wrong, for want of the right to list ${unreadable.join(", ")}.`),
    skipped.length > 0 && h("p.notice", { "data-key": "skipped" }, `This leaves out ${skipped.map((each) => `${each.kind} ${fullNameOf(each)}: ${each.message}`).join("; ")}.`),
    listing("whatif", rows, ui, (shown) => table(COLUMNS, shown.map(row)), "No workload has a pod there."),
    h("ul.muted.assumed", { "data-key": "assumed" },
      [...scenario.notModelled.map((each) => `Not modelled: ${each}.`), ...assumptions].map((each) => h("li", null, each))),
  ];
}

const fullNameOf = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

function verdict({ survives, totals }, gaps) {
  if (!survives) return badge("bad", `${count(totals.notRecovering, "workload")} may not recover`);
  if (totals.down) return badge("warn", `${count(totals.down, "workload")} down until replaced`);
  return gaps ? badge("warn", "Not known") : badge("good", "Everything recovers");
}

const pending = ({ likelyPending, pending: worst }) =>
  (likelyPending === worst ? number(worst) : `${number(likelyPending)} to ${number(worst)}`);

function row(workload) {
  const { namespace, kind, name, lost, replicas, serving, replaced, recovers, goesDown, remedy } = workload;
  return {
    key: `${namespace}/${kind}/${name}`,
    cells: [
      [fullName(workload), h("p.muted", null, kind)],
      outcome(workload),
      `${number(lost)} of ${number(replicas)}`,
      number(serving),
      number(replaced),
      pending(workload),
      remedy?.action ?? h("span.muted", null, recovers && !goesDown ? "none needed" : "none that was tried is enough"),
    ],
  };
}

function outcome({ goesDown, recovers, reasons, dependsOnOrder }) {
  if (recovers) return goesDown ? badge("warn", "Down until replaced") : badge("good", "Recovers");
  return [
    badge("bad", goesDown ? "Down" : "Short of pods"),
    h("p.muted", null, [...reasons, dependsOnOrder && "depends on order"].filter(Boolean).join("; ")),
  ];
}
