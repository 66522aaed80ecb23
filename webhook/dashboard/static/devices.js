// Cards, MIG slices, shares and DRA classes, which are never added to one another.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { heading, table } from "./parts.js";

const KINDS = { Card: "Whole cards", MIGSlice: "MIG slices", Share: "Shares", DeviceClass: "DRA class" };

export function devices({ whole }) {
  // If all devices are whole cards, the totals at the top of the page already show them.
  if (whole.devices.every((each) => each.kind === "Card")) return null;
  const rows = whole.devices.map(({ name, kind, total, allocated, free, cards }) => ({
    key: `${kind}/${name}`,
    cells: [h("span.name", null, name), KINDS[kind] + (cards ? ` of ${count(cards, "card")}` : ""), ...[total, allocated, free].map(number)],
  }));
  return [
    heading("Devices", "On nodes that are Ready. One device can be in several DRA classes."),
    h("div.card", null, table(["Name", "Kind", "Total", "Allocated", "Free"], rows)),
  ];
}
