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

export const table = (columns, rows) =>
  h("table", null,
    h("thead", null, h("tr", null, columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", null, rows.map(({ key, cells }) =>
      h("tr", { "data-key": key }, cells.map((cell, i) => h("td", { "data-column": columns[i] }, h("div", null, cell)))))));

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
