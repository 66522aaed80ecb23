// How far the page can be trusted, and the cluster in a few figures.

import { h } from "./dom.js";
import { amount, duration, number, percent, RESOURCES } from "./format.js";
import { badge, empty, gauge } from "./parts.js";

const WITHOUT = {
  spreadpolicies: "workloads are judged by their own constraints alone",
  namespacedspreadpolicies: "teams' own policies are left out",
  capacitypolicies: "no headroom is drawn",
  namespaces: "namespace labels and opt-outs are unknown",
  notebooks: "idle Notebooks are not counted",
  workspaces: "idle Workspaces are not counted",
  workspacekinds: "Workspaces show no GPUs",
  configmaps: "JupyterHub's servers are not shown",
  persistentvolumeclaims: "pods with volumes are not explained",
};

/** `outage` is set while the dashboard's own process does not answer. */
export function statusLine(status, view, outage) {
  let state = status?.isSaved ? badge("plain", "Snapshot") : badge("good", "Live");
  if (outage) state = badge("bad", "Disconnected");
  else if (status?.problem) state = badge("warn", "Stale");
  else if (!view) state = badge("plain", "Loading");
  return [h("span.cluster", null, status?.cluster), state];
}

export function alarm(status, view, outage) {
  // The age changes with every poll, which a screen reader should not announce each time.
  const age = (seconds) => view && h("span", { "aria-live": "off" }, ` This is the cluster as of ${duration(seconds)} ago.`);
  if (outage) {
    const seconds = Math.round((Date.now() - outage.since) / 1000) + (status?.problem ? status.staleSeconds : 0);
    return h("p.bad", null,
      h("strong", null, "The dashboard does not answer."), age(seconds),
      ` Check the terminal that runs ballast dashboard (${outage.cause}). This page keeps trying.`);
  }
  return status?.problem && h("p.warn", null,
    h("strong", null, "The cluster cannot be read."), age(status.staleSeconds), ` Still trying: ${status.problem}`);
}

export function notices(status, view) {
  if (!status) return null;
  if (!view) return empty(`Reading the cluster. Waiting for ${status.loading.join(", ")}…`);
  const effects = status.unseen.map((resource) => WITHOUT[resource]).filter(Boolean);
  const failures = Object.entries(status.failing).map(([resource, cause]) => `Cannot list ${resource}: ${cause}`);
  return [
    status.unseen.length > 0 && h("p.notice", null,
      h("strong", null, "A partial view. "), `${status.isSaved ? "The snapshot lacks" : "You have no right to list"} ${status.unseen.join(", ")}.`,
      effects.length > 0 && ` So ${effects.join("; ")}.`),
    [...failures, ...view.warnings].map((each) => h("p.notice", null, each)),
  ];
}

export function totals(view) {
  const figure = (title, value, ...rest) => h("div.total", null, h("h2", null, title), h("p.value", null, value), rest);
  const requested = ["cpu", "memory", "gpu"].filter((resource) => view.totals[resource]).map((resource) => {
    const [allocatable, taken] = view.totals[resource];
    return figure(`${RESOURCES[resource]} requested`,
      [percent(taken, allocatable), h("small", null, `${amount(resource, taken)} of ${amount(resource, allocatable)}`)],
      gauge(view.totals[resource]));
  });
  return h("div.card.totals", null,
    figure("Nodes", [number(view.nodeCount), view.notReady > 0 && badge("bad", `${number(view.notReady)} not ready`)]),
    requested,
    figure("Workloads", number(view.workloads.total)),
    figure("Pending pods", number(view.pendingPods)));
}
