// The cluster without one zone or one node: what goes down, what recovers, and what would fix it.

import { h } from "./dom.js";
import { count, duration, number, OLD_AFTER_SECONDS, someOf } from "./format.js";
import { badge, empty, fullName, heading, listing, menu, table, working } from "./parts.js";
import { get } from "./requests.js";

const ASSUMPTIONS = [["", "The cluster as it is"], ["ballast", "With Ballast"], ["stock", "Stock Kubernetes"]];
const DOWN_NAMED = 8;
const LONGEST_NOTE = 300;

let known = null; // The last reply that had an answer or an error, with the key of its question.
let askedAt = 0; // When the question that has no answer yet was first asked.
let latestRequest = 0;

/** `ui.lose` is `zone:NAME` or `node:NAME`. Returns null if nothing is chosen. */
function questionOf(ui) {
  const [, kind, name] = ui.lose.match(/^(zone|node):(.+)$/s) ?? [];
  return kind ? { kind, name, key: `${ui.assume} ${ui.lose}` } : null;
}

export const whatIfReply = (ui) => (known && known.key === questionOf(ui)?.key ? known : null);

export const lostNodes = (ui) => whatIfReply(ui)?.answer?.scenarios[0].nodes ?? [];

/** Ask until the server has an answer. It replies with none while it is still at work. */
export async function askWhatIf(ui, onReply) {
  const [question, thisRequest] = [questionOf(ui), ++latestRequest];
  if (!question) return;
  const query = { [question.kind]: question.name, assume: ui.assume, search: ui.search };
  const reply = await get("whatif", query).catch((error) => whatIfReply(ui) ?? { error: error.message });
  if (thisRequest !== latestRequest) return;
  if (reply.answer || reply.error) known = { key: question.key, ...reply };
  else askWhatIf(ui, onReply);
  onReply();
}

export function whatif(view, ui) {
  const [question, reply] = [questionOf(ui), whatIfReply(ui)];
  askedAt = question && !reply ? askedAt || Date.now() : 0;
  return [
    heading("What if", "Nothing is changed in the cluster.",
      menu("Lose", "lose", thingsToLose(view, question), ui.lose),
      menu("Assume", "assume", ASSUMPTIONS, ui.assume)),
    !question && empty("Choose a zone or a node, to see the cluster without it."),
    question && !reply && working("Placing the replacements", askedAt),
    reply?.error && h("p.notice", { "data-key": "error" }, `No answer: ${reply.error}.`),
    reply?.answer && answerOf(reply, question, ui),
  ];
}

function thingsToLose(view, chosen) {
  const entry = (kind, name) => [`${kind}:${name}`, `${kind === "node" ? "Node" : "Zone"} ${name}`];
  return [...new Map([
    ["", "Nothing"],
    ...view.whole.zones.map((zone) => entry("zone", zone)),
    ...view.nodes.groups.flatMap((group) => group.nodes.map((node) => entry("node", node.name))),
    ...(chosen ? [entry(chosen.kind, chosen.name)] : []),
  ])];
}

function answerOf({ answer, workloads, down, ageSeconds }, { kind, name }, ui) {
  const { scenarios: [scenario], installation, waived, invalid, unreadable, skipped, assumptions } = answer;
  const { totals, recoverySeconds } = scenario;
  const notice = (key, text) => h("p.notice", { "data-key": key }, text);
  const faults = (objects) => objects.map((each) => `${each.kind} ${fullNameOf(each)}: ${each.message}`).join("; ");
  return [
    h("div.card.verdict", { "data-key": "verdict" },
      h("div.about", null,
        h("p", { role: "status" },
          verdict(scenario, invalid.length, unreadable.length + skipped.length), " ",
          `Without ${kind} ${name}: ${count(scenario.nodes.length, "node")} and ${count(totals.lost, "pod")} lost.`,
          recoverySeconds > 0 && ` The last replacement is created within ${minutes(recoverySeconds)}.`),
        workloadsThatGoDown(down),
        scenario.newNodes.length > 0 && h("p", null, `An autoscaler must add up to ${scenario.newNodes.map(newNodes).join(", and ")}.`),
        [installation, ...scenario.caveats].map((each) => h("p.muted", null, each)),
        ageSeconds > OLD_AFTER_SECONDS && h("p.muted", null, `This answer is for the cluster as it was ${duration(ageSeconds)} ago.`)),
      comparison(answer)),
    invalid.length > 0 && notice("invalid", `${faults(invalid)}.`),
    unreadable.length > 0 && notice("unreadable", `This answer may be wrong, because it could not list ${unreadable.join(", ")}.`),
    skipped.length > 0 && notice("skipped", `This answer leaves out ${faults(skipped)}.`),
    listing("whatif", workloads, ui, (rows) => workloadTable(rows, answer), "No workload has a pod there."),
    h("ul.muted.assumed", { "data-key": "assumed" },
      [
        ...(waived.length ? [`Waived: ${someOf(waived.map(fullNameOf))}.`] : []),
        ...scenario.notModelled.map((each) => `Not modelled: ${each.slice(0, LONGEST_NOTE)}${each.length > LONGEST_NOTE ? "…" : "."}`),
        ...assumptions,
      ].map((each) => h("li", null, each))),
  ];
}

function verdict({ totals }, invalid, gaps) {
  if (totals.failing) return badge("bad", `Fails for ${count(totals.failing, "workload")}`);
  if (invalid) return badge("bad", "Fails for an invalid annotation");
  if (gaps) return badge("warn", "Not known");
  if (totals.needingNodes) return badge("warn", "Passes if the cloud has capacity");
  return totals.down ? badge("warn", `Passes, with ${count(totals.down, "workload")} down for a time`) : badge("good", "Passes");
}

/** They are named here because the table puts the workloads that fail first, down or not. */
function workloadsThatGoDown({ total, matching, search, rows }) {
  if (!total) return h("p", null, "No workload goes down.");
  const title = h("strong", null, `${count(total, "workload")} ${total > 1 ? "go" : "goes"} down`,
    search && ` (${number(matching)} with “${search}”)`);
  const names = rows.map(fullNameOf);
  if (matching <= DOWN_NAMED) return h("p.down", null, title, matching > 0 && `: ${names.join(", ")}`, ".");
  return h("details.down", { "data-key": "down" },
    h("summary", null, title, `: ${names.slice(0, DOWN_NAMED).join(", ")} and ${number(matching - DOWN_NAMED)} more.`),
    h("p", null, names.slice(DOWN_NAMED).join(", "), matching > names.length && ". The filter finds the rest", "."));
}

/** Each way of running the cluster that was played, with the field of a row that has its Pending pods. */
function sidesOf({ stock: isStock, scenarios: [{ totals, stock, withBallast }] }) {
  const where = isStock ? "" : " everywhere"; // The installed Ballast leaves some namespaces alone.
  return [
    { title: isStock ? "Stock Kubernetes" : "With Ballast", totals },
    stock && { title: "Stock Kubernetes", short: "stock", totals: stock, field: "stockPending" },
    withBallast && { title: `With Ballast${where}`, short: `with Ballast${where}`, totals: withBallast, field: "ballastPending" },
  ].filter(Boolean);
}

function comparison(answer) {
  const sides = sidesOf(answer);
  const row = (title, valueOf) => h("tr", null, h("th", { scope: "row" }, title), sides.map(({ totals }) => h("td", null, valueOf(totals))));
  return h("table.comparison", null,
    h("thead", null, h("tr", null, h("td"), sides.map(({ title }) => h("th", { scope: "col" }, title)))),
    h("tbody", null,
      row("Pending pods", pendingRange),
      row("Workloads that go down", (totals) => number(totals.down)),
      row("Workloads that fail", (totals) => number(totals.failing))));
}

function workloadTable(workloads, answer) {
  const others = sidesOf(answer).slice(1);
  const columns = ["Workload", "Verdict", "Lost", "Keep serving", "Pending", ...others.map(({ short }) => `Pending, ${short}`)];
  return table(columns, workloads.map((workload) => {
    const { namespace, kind, name, lost, replicas, keptServing, mustServe, mustRecover, passes, remedy } = workload;
    const needs = [mustServe && `${number(mustServe)} serving`, mustRecover && "to recover"].filter(Boolean).join(", and ");
    return {
      key: `${namespace}/${kind}/${name}`,
      cells: [
        [fullName(workload), h("p.muted", null, `${kind}; needs ${needs || "nothing"}`)],
        [
          badge(toneOf(workload), passes ? "Passes" : "Fails"), " ", outcomeOf(workload),
          (remedy || !passes) && h("p.muted", null, remedy ? `Remedy: ${remedy.action}` : "No remedy that was tried is enough."),
        ],
        `${number(lost)} of ${number(replicas)}`,
        number(keptServing),
        pendingRange(workload),
        ...others.map(({ field }) => number(workload[field])),
      ],
    };
  }));
}

function toneOf({ passes, goesDown, recovery }) {
  if (!passes) return "bad";
  return goesDown || recovery === "IfCloudHasCapacity" ? "warn" : "good";
}

function outcomeOf({ goesDown, recovers, recovery, recoverySeconds, reasons, dependsOnOrder }) {
  if (recovery === "IfCloudHasCapacity") return `${goesDown ? "Down. " : ""}Recovers if the cloud has capacity`;
  if (!recovers) return `${goesDown ? "Down, and cannot recover" : "Cannot recover"}: ${[...reasons, dependsOnOrder && "depends on order"].filter(Boolean).join("; ")}`;
  if (goesDown) return recoverySeconds ? `Down for up to ${minutes(recoverySeconds)}` : "Down until replaced";
  return recoverySeconds ? `Recovers within ${minutes(recoverySeconds)}` : "Recovers";
}

/** The likely number of Pending pods, and the worst if that is higher. */
const pendingRange = ({ likelyPending, pending: worst }) =>
  (likelyPending === worst ? number(worst) : `${number(likelyPending)} to ${number(worst)}`);

const fullNameOf = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

const newNodes = ({ count: nodes, shape, zone, source }) => `${count(nodes, "node")} (${shape})${zone && ` in ${zone}`} from ${source}`;

const minutes = (seconds) => `${number(Math.ceil(seconds / 60))} min`;
