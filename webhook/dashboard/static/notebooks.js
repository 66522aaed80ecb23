// Notebooks as their annotations describe them. The page probes no server.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { badge, empty, fullName, heading, listing, muted, table } from "./parts.js";

const COLUMNS = [
  { title: "Notebook", key: "name", first: "ascending" },
  { title: "State", key: "state", first: "ascending" },
  { title: "Idle for", key: "idle", first: "descending" },
  { title: "Time left", key: "left", first: "ascending" },
  { title: "GPUs held", key: "gpus", first: "descending" },
  "Note",
];
const TONES = { active: "good", idle: "warn", warned: "bad", unknown: "warn", "not-ready": "warn" };

export function notebooks(view, ui, status) {
  const head = heading("Notebooks", !ui.sortNotebooks && "The longest idle first.");
  const sorting = { list: "sortNotebooks", order: ui.sortNotebooks };
  if (view.notebooks) {
    return [head, listing("notebooks", view.notebooks, ui, (rows) => table(COLUMNS, rows.map(row), sorting), "There are no notebooks.")];
  }
  if (status.unseen.includes("notebooks")) return [head, empty("You have no right to list notebooks.kubeflow.org.")];
  return [head, empty(status.failing.notebooks ?? "This cluster has no Kubeflow Notebooks or Workspaces, and no culler has recorded a JupyterHub.")];
}

function row(notebook) {
  const { kind, namespace, name, state, idleSeconds, secondsLeft, overdueSeconds, gpus, note } = notebook;
  return {
    key: `${kind}/${namespace}/${name}`,
    cells: [
      [namespace ? fullName(notebook) : h("span.name", null, name), kind !== "Notebook" && muted(` ${kind}`)],
      badge(TONES[state] ?? "plain", state),
      idleSeconds === null ? muted(state === "stopped" ? "–" : "not known") : duration(idleSeconds),
      secondsLeft === null ? muted(overdueSeconds === null ? "–" : "overdue") : duration(secondsLeft),
      gpus || muted("0"),
      muted(note || (state === "unchecked" ? "Ballast's culler has not judged it." : "–")),
    ],
  };
}
