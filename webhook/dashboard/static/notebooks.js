// Notebooks as their annotations describe them. The page probes no server.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { badge, empty, fullName, heading, listing, table } from "./parts.js";

const COLUMNS = ["Notebook", "State", "Idle for", "Time left", "GPUs held", "Note"];
const TONES = { active: "good", idle: "warn", warned: "bad", unknown: "warn", "not-ready": "warn" };

export function notebooks(view, ui, status) {
  const head = heading("Notebooks", "The longest idle first.");
  if (view.notebooks) {
    return [head, listing("notebooks", view.notebooks, ui, (rows) => table(COLUMNS, rows.map(row)), "There are no Notebooks.")];
  }
  if (status.unseen.includes("notebooks")) return [head, empty("You have no right to list notebooks.kubeflow.org.")];
  return [head, empty(status.failing.notebooks ?? "This cluster has no Kubeflow Notebooks (kubeflow.org/v1).")];
}

function row(notebook) {
  const { namespace, name, state, idleSeconds, secondsLeft, gpus, note } = notebook;
  const none = (text) => h("span.muted", null, text);
  return {
    key: `${namespace}/${name}`,
    cells: [
      fullName(notebook),
      badge(TONES[state] ?? "plain", state),
      idleSeconds === null ? none(state === "stopped" ? "–" : "not known") : duration(idleSeconds),
      secondsLeft === null ? none("–") : duration(secondsLeft),
      gpus || none("0"),
      none(note || (state === "unchecked" ? "Ballast's culler has not judged it." : "–")),
    ],
  };
}
