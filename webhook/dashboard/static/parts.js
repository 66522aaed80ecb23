// The pieces that several sections share.

import { h } from "./dom.js";
import { number } from "./format.js";

const FIRST_ROWS = 10;
const SIGNS = { good: "✓", warn: "▲", bad: "✕" };

/** A label whose tone is also told by a sign, for those who do not see its colour. */
export const badge = (tone, text) =>
  h(`span.badge.${tone}`, null, SIGNS[tone] && h("span", { "aria-hidden": "true" }, `${SIGNS[tone]} `), text);

export const heading = (title, remark, ...controls) =>
  h("div.heading", null, h("h2", null, title), h("p.muted", null, remark), controls);

export const empty = (...text) => h("p.empty", null, text);

export const fullName = ({ namespace, name }) =>
  h("span.name", null, h("span.muted", null, `${namespace}/`), name);

/** Requests as a solid fill, and headroom as hatching at the far end. */
export const gauge = (usage) => h("span.gauge", { style: shares(usage) });

export function shares([allocatable, requested, headroom]) {
  const share = (part) => `${allocatable ? Math.min(100, Math.round((100 * part) / allocatable)) : 0}%`;
  return { "--requested": share(requested), "--headroom": share(headroom) };
}

/** A column is its title, or `{ title, key, first }` to be sorted by `sorting`: `{ list, order }`. */
export const table = (columns, rows, sorting) =>
  h("table", null,
    h("thead", null, h("tr", null, columns.map((column) => header(column, sorting)))),
    h("tbody", null, rows.map(({ key, cells }) =>
      h("tr", { "data-key": key }, cells.map((cell, i) =>
        h("td", { "data-column": columns[i].title ?? columns[i] }, h("div", null, cell)))))));

/** Clicks go through the column's `first` direction, the other one, and the list's own order. */
function header(column, sorting) {
  if (!column.key) return h("th", { scope: "col" }, column);
  const orders = { ascending: column.key, descending: `-${column.key}` };
  const direction = Object.keys(orders).find((each) => orders[each] === sorting.order);
  const second = column.first === "ascending" ? "descending" : "ascending";
  const next = { [column.first]: orders[second], [second]: "" }[direction] ?? orders[column.first];
  return h("th.sortable", { scope: "col", "aria-sort": direction },
    h("button", { type: "button", "data-action": "sort", "data-list": sorting.list, "data-order": next }, column.title));
}

/** The first rows of a list, or all that were sent, and a word on the rest. */
export function listing(section, { total, matching, rows }, ui, draw, whenEmpty) {
  if (!total) return empty(whenEmpty);
  if (!matching) return empty(`None of the ${number(total)} matches “${ui.search}”.`);
  const isExpanded = ui.expanded.includes(section);
  const shown = isExpanded ? rows : rows.slice(0, FIRST_ROWS);
  const toggle = { type: "button", "data-action": "expand", "data-section": section };
  return h("div.card", null,
    draw(shown),
    rows.length > FIRST_ROWS && h("p.more.muted", null,
      h("button", toggle, isExpanded ? "Show fewer" : "Show more"),
      `${number(shown.length)} of ${number(matching)}.`,
      isExpanded && matching > shown.length && " The filter finds the rest."));
}
