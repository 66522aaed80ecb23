// The pieces that several sections share.

import { h } from "./dom.js";
import { duration, number } from "./format.js";

const FIRST_ROWS = 10;
const SIGNS = { good: "✓", warn: "▲", bad: "✕" };

/** A coloured label. A sign repeats what the colour says, for readers who cannot tell colours apart. */
export const badge = (tone, text) =>
  h(`span.badge.${tone}`, null, SIGNS[tone] && h("span", { "aria-hidden": "true" }, `${SIGNS[tone]} `), text);

export const heading = (title, remark, ...controls) =>
  h("div.heading", null, h("h2", null, title), h("p.muted", null, remark), controls);

export const empty = (...text) => h("p.empty", null, text);

export const muted = (text) => h("span.muted", null, text);

/** A moving bar for work that began at the time `since`, with the seconds so far. */
export function working(what, since) {
  const seconds = Math.floor((Date.now() - since) / 1000);
  return h("p.empty.working", { "data-key": "working" }, h("progress", { "aria-label": what }), `${what}…`, seconds > 0 && ` ${duration(seconds)}`);
}

export const fullName = ({ namespace, name }) => h("span.name", null, muted(`${namespace}/`), h("wbr"), name);

/** A menu that sets `ui[setting]`. Each option is a pair of a value and a text. */
export const menu = (label, setting, options, chosen) =>
  h("label", { "data-key": setting }, h("span", null, label),
    h("select", { "data-setting": setting, "aria-label": label }, options.map(([value, text]) =>
      h("option", { value, "data-key": value, selected: value === chosen }, text))));

/** Requests as a solid fill, and headroom as hatching at the far end. */
export const gauge = (usage) => h("span.gauge", { style: shares(usage) });

export function shares([allocatable, requested, headroom]) {
  const share = (part) => `${allocatable ? Math.min(100, Math.round((100 * part) / allocatable)) : 0}%`;
  return { "--requested": share(requested), "--headroom": share(headroom) };
}

/**
 * A column is a title, or `{ title, key, first }` if it can be sorted. `first` is the direction of the first click.
 * `sorting` is `{ list, order }`: the name of the setting that holds the table's order, and its value now.
 */
export const table = (columns, rows, sorting) =>
  h("table", null,
    h("thead", null, h("tr", null, columns.map((column) => header(column, sorting)))),
    h("tbody", null, rows.map(({ key, cells }) =>
      h("tr", { "data-key": key }, cells.map((cell, i) =>
        h("td", { "data-column": columns[i].title ?? columns[i] }, h("div", null, cell)))))));

/** The first click sorts in the column's `first` direction, the second reverses it, and the third stops sorting. */
function header(column, sorting) {
  if (!column.key) return h("th", { scope: "col" }, column);
  const orders = { ascending: column.key, descending: `-${column.key}` };
  const direction = Object.keys(orders).find((each) => orders[each] === sorting.order);
  const second = column.first === "ascending" ? "descending" : "ascending";
  const next = { [column.first]: orders[second], [second]: "" }[direction] ?? orders[column.first];
  return h("th.sortable", { scope: "col", "aria-sort": direction },
    h("button", { type: "button", "data-action": "sort", "data-list": sorting.list, "data-order": next }, column.title));
}

/** The first ten rows of a list, with a button that shows all the rows that the server sent. */
export function listing(section, { total, matching, search, rows }, ui, draw, whenEmpty) {
  if (!total) return empty(whenEmpty);
  if (!matching) return empty(`None of the ${number(total)} matches “${search}”.`);
  const isExpanded = ui.expanded.includes(section);
  const shown = isExpanded ? rows : rows.slice(0, FIRST_ROWS);
  const toggle = { type: "button", "data-action": "expand", "data-section": section };
  return h("div.card", null,
    draw(shown),
    (rows.length > FIRST_ROWS || matching < total) && h("p.more.muted", null,
      rows.length > FIRST_ROWS && h("button", toggle, isExpanded ? "Show fewer" : "Show more"),
      `${number(shown.length)} of ${number(matching)}`,
      matching < total ? ` that match the filter, out of ${number(total)}.` : ".",
      isExpanded && matching > shown.length && " The filter finds the rest."));
}
