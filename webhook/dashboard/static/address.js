// The reader's choices live in the address, so that a bookmark, a reload and Back all keep the view.

import { RESOURCES, ZONE } from "./format.js";

const DEFAULTS = { groupBy: ZONE, fill: "cpu", search: "", sortWorkloads: "", sortNotebooks: "", node: "", lose: "", assume: "" };
const LISTS = ["expanded", "opened"];

export function readAddress() {
  const query = new URLSearchParams(location.search);
  const choices = {};
  for (const [name, fallback] of Object.entries(DEFAULTS)) choices[name] = query.get(name) || fallback;
  for (const name of LISTS) choices[name] = query.getAll(name);
  if (!Object.hasOwn(RESOURCES, choices.fill)) choices.fill = DEFAULTS.fill;
  return choices;
}

/** With `isStep`, the change is one that Back undoes. Otherwise it amends the current entry of the history. */
export function writeAddress(choices, isStep) {
  const url = new URL(location);
  url.search = new URLSearchParams([
    ...Object.keys(DEFAULTS).filter((name) => choices[name] !== DEFAULTS[name]).map((name) => [name, choices[name]]),
    ...LISTS.flatMap((name) => choices[name].map((each) => [name, each])),
  ]);
  if (url.href === location.href) return;
  if (isStep) history.pushState(history.state, "", url);
  else history.replaceState(history.state, "", url);
}
