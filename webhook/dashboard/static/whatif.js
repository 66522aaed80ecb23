// The cluster without one zone or one node: what goes down, what recovers, and what would fix it.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { choice } from "./nodes.js";
import { badge, empty, fullName, heading, listing, table } from "./parts.js";

const COLUMNS = ["Workload", "Verdict", "Needs", "Lost", "Keep serving", "Pending", "Remedy"];
const ASSUMPTIONS = [["", "The cluster as it is"], ["ballast", "With Ballast"], ["stock", "Stock Kubernetes"]];

let zones = [];
let known = null; // The last reply, and the question that it answers.
let asking = null;

/** `ui.lose` is `zone:NAME` or `node:NAME`. */
function questionOf(ui) {
  const [, kind, name] = ui.lose.match(/^(zone|node):(.+)$/s) ?? [];
  return { kind, name, query: `${new URLSearchParams(kind ? { [kind]: name, assume: ui.assume } : {})}` };
}

const replyTo = ({ query }) => (known?.query === query ? known : null);

/** It has no time limit, since a large cluster takes a while. */
export async function askWhatIf(ui) {
  const { query } = questionOf(ui);
  const address = `api/whatif?${query}&${new URLSearchParams({ search: ui.search })}`;
  if (asking === address) return;
  asking = address;
  const reply = await fetch(address).then((response) => response.json()).catch(() => ({ error: "the dashboard gave no answer" }));
  if (asking !== address) return;
  [known, zones, asking] = [{ ...reply, query }, reply.zones ?? zones, null];
}

export const lostNodes = (ui) => replyTo(questionOf(ui))?.answer?.scenarios[0].nodes ?? [];

export function whatif(view, ui) {
  const question = questionOf(ui);
  const choices = new Map([["", "Nothing"], ...zones.map((zone) => [`zone:${zone}`, `Zone ${zone}`])]);
  if (question.kind && !choices.has(ui.lose)) choices.set(ui.lose, `${question.kind === "node" ? "Node" : "Zone"} ${question.name}`);
  return [
    heading("What if", "Nothing is changed in the cluster.",
      choice("Lose", "lose", [...choices], ui.lose),
      choice("Assume", "assume", ASSUMPTIONS, ui.assume)),
    question.kind ? body(replyTo(question), question, ui) : empty("Choose a zone here, or a node on the map, to see the cluster without it."),
  ];
}

function body(reply, { kind, name }, ui) {
  if (!reply) return empty("Placing the replacements…");
  if (reply.error) return h("p.notice", { "data-key": "error" }, `No answer: ${reply.error}.`);
  const { scenarios: [scenario], installation, waived, invalid, unreadable, skipped, assumptions } = reply.answer;
  const { totals, stock, withBallast, recoverySeconds } = scenario;
  const rows = { total: reply.workloadCount, matching: reply.matchingCount, rows: scenario.workloads };
  return [
    h("p.verdict", { "data-key": "verdict", role: "status" },
      verdict(scenario, invalid.length, unreadable.length + skipped.length), " ",
      `Without ${kind} ${name}: ${count(scenario.nodes.length, "node")} and ${count(totals.lost, "pod")} lost, ${pending(totals)} Pending`,
      stock && `; ${pending(stock)} under stock Kubernetes`,
      withBallast && `; ${pending(withBallast)} if Ballast enforced everywhere`,
      recoverySeconds ? `. The last replacement is created within ${minutes(recoverySeconds)}.` : "."),
    scenario.newNodes.length > 0 && h("p.notice", { "data-key": "nodes" }, `An autoscaler must add up to ${scenario.newNodes.map(newNodes).join(", and ")}.`),
    invalid.length > 0 && h("p.notice", { "data-key": "invalid" }, invalid.map((each) => `${each.kind} ${fullNameOf(each)}: ${each.message}. `)),
    unreadable.length > 0 && h("p.notice", { "data-key": "unreadable" }, `This may be wrong, for want of the right to list ${unreadable.join(", ")}.`),
    skipped.length > 0 && h("p.notice", { "data-key": "skipped" }, `This leaves out ${skipped.map((each) => `${each.kind} ${fullNameOf(each)}: ${each.message}`).join("; ")}.`),
    listing("whatif", rows, ui, (shown) => table(COLUMNS, shown.map(row)), "No workload has a pod there."),
    h("ul.muted.assumed", { "data-key": "assumed" },
      [installation, ...scenario.caveats, ...waivers(waived), ...scenario.notModelled.map((each) => `Not modelled: ${each}.`), ...assumptions].map((each) => h("li", null, each))),
  ];
}

const fullNameOf = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

const waivers = (waived) => (waived.length ? [`Waived: ${waived.map(fullNameOf).join(", ")}.`] : []);

const newNodes = ({ count: nodes, shape, zone, source }) => `${count(nodes, "node")} (${shape})${zone && ` in ${zone}`} from ${source}`;

const minutes = (seconds) => `${number(Math.ceil(seconds / 60))} min`;

function verdict({ totals }, invalid, gaps) {
  if (totals.failing) return badge("bad", `Fails for ${count(totals.failing, "workload")}`);
  if (invalid) return badge("bad", "Fails for an invalid annotation");
  if (gaps) return badge("warn", "Not known");
  if (totals.needingNodes) return badge("warn", "Passes if the cloud has capacity");
  return totals.down ? badge("warn", `Passes, with ${count(totals.down, "workload")} down for a time`) : badge("good", "Passes");
}

const pending = ({ likelyPending, pending: worst }) =>
  (likelyPending === worst ? number(worst) : `${number(likelyPending)} to ${number(worst)}`);

function row(workload) {
  const { namespace, kind, name, lost, replicas, keptServing, mustServe, mustRecover, passes, remedy } = workload;
  return {
    key: `${namespace}/${kind}/${name}`,
    cells: [
      [fullName(workload), h("p.muted", null, kind)],
      [badge(tone(workload), passes ? "Passes" : "Fails"), h("p.muted", null, outcome(workload))],
      [mustServe && `${number(mustServe)} serving`, mustRecover && "to recover"].filter(Boolean).join(", ") || "nothing",
      `${number(lost)} of ${number(replicas)}`,
      number(keptServing),
      pending(workload),
      remedy?.action ?? h("span.muted", null, passes ? "none needed" : "none that was tried is enough"),
    ],
  };
}

function tone({ passes, goesDown, recovery }) {
  if (!passes) return "bad";
  return goesDown || recovery === "IfCloudHasCapacity" ? "warn" : "good";
}

function outcome({ goesDown, recovers, recovery, recoverySeconds, reasons, dependsOnOrder }) {
  if (recovery === "IfCloudHasCapacity") return `${goesDown ? "Down. " : ""}Recovers if the cloud has capacity`;
  if (!recovers) return `${goesDown ? "Down, and cannot recover" : "Cannot recover"}: ${[...reasons, dependsOnOrder && "depends on order"].filter(Boolean).join("; ")}`;
  if (goesDown) return recoverySeconds ? `Down for up to ${minutes(recoverySeconds)}` : "Down until replaced";
  return recoverySeconds ? `Recovers within ${minutes(recoverySeconds)}` : "Recovers";
}
