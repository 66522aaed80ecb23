// Says whether the page is current, and what it leaves out.

import { h } from "./dom.js";
import { count, duration, OLD_AFTER_SECONDS } from "./format.js";
import { badge, working } from "./parts.js";

// What the page loses with each kind that it cannot list.
const EFFECTS = {
  spreadpolicies: "workloads are judged by their own constraints alone",
  namespacedspreadpolicies: "teams' own policies are left out",
  capacitypolicies: "no headroom is drawn",
  reservepolicies: "no ReservePolicy is shown",
  poddisruptionbudgets: "drains do not show the budgets that block them",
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
  if (outage) state = badge("bad", outage.isWaiting ? "Not answering" : "Disconnected");
  else if (status?.problem) state = badge("warn", "Stale");
  else if (!view) state = badge("plain", "Loading");
  else if (status.surveyAgeSeconds > OLD_AFTER_SECONDS) state = [state, ageOfSurvey(status.surveyAgeSeconds)];
  return [h("span.cluster", null, status?.cluster), state];
}

const ageOfSurvey = (seconds) => h("span.muted", { "aria-live": "off" }, `as of ${duration(seconds)} ago`);

export function alarm(status, view, outage) {
  // The age changes with every poll, which a screen reader should not announce each time.
  const age = (seconds) => view && !status.isSaved && h("span", { "aria-live": "off" }, ` This is the cluster as of ${duration(seconds)} ago.`);
  if (outage) {
    const seconds = Math.round((Date.now() - outage.since) / 1000) + (status?.problem ? status.staleSeconds : status?.surveyAgeSeconds ?? 0);
    return h("p.bad", null,
      h("strong", null, "The dashboard does not answer."), age(seconds),
      ` Check the terminal that runs ballast dashboard (${outage.cause}). This page keeps trying.`);
  }
  return status?.problem && h("p.warn", null,
    h("strong", null, "The cluster cannot be read."), age(status.staleSeconds), ` Still trying: ${status.problem}`);
}

export function notices(status, view, outage) {
  if (!status) return !outage && working("Loading", performance.timeOrigin);
  if (!view) {
    const pods = count(status.podsRead, "pod");
    const step = status.loading.length ? `Reading the cluster: ${pods} so far. Waiting for ${status.loading.join(", ")}` : `Examining ${pods}`;
    return working(step, performance.timeOrigin);
  }
  const effects = status.unseen.map((resource) => EFFECTS[resource]).filter(Boolean);
  const failures = Object.entries(status.failing).map(([resource, cause]) => `Cannot list ${resource}: ${cause}`);
  return [
    status.unseen.length > 0 && h("p.notice", null,
      h("strong", null, "A partial view. "), `${status.isSaved ? "The snapshot lacks" : "You have no right to list"} ${status.unseen.join(", ")}.`,
      effects.length > 0 && ` So ${effects.join("; ")}.`),
    [...failures, ...view.whole.warnings].map((each) => h("p.notice", null, each)),
  ];
}
