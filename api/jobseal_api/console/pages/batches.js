import { batchLink } from "../address.js";
import { get } from "../api.js";
import { FINAL } from "../job/states.js";
import { is } from "../session.js";
import { shares } from "../ui/charts.js";
import { h } from "../ui/dom.js";
import { count, money, whyWaiting } from "../ui/format.js";
import { badge, empty, heading, pager, table, time } from "../ui/widgets.js";

export function batches({ cursor }) {
  return {
    title: "Batches",
    load: () => get("batches", { cursor }),
    view: ({ items, next_cursor }) => [
      heading("Batches", "A job for each row of a file."),
      h(
        "div.card",
        items.length ? list(items) : empty("No batches", "`jobseal batch` runs a tool on each row of a file."),
      ),
      pager(next_cursor),
    ],
  };
}

export function progress({ counts, skipped, total, waiting }) {
  const done = FINAL.reduce((sum, state) => sum + (counts[state] ?? 0), skipped);
  const notes = [
    `${count(done)} of ${count(total)} done`,
    counts.failed && `${count(counts.failed)} failed`,
    waiting && whyWaiting(waiting),
  ];
  return [shares({ ...counts, skipped }, total), h("small", notes.filter(Boolean).join(" · "))];
}

export function spending({ cost, budget }) {
  return money(cost) + (budget === null ? "" : ` of ${money(budget)}`);
}

function list(items) {
  return table(
    [
      ["Batch", (each) => h("a.name", { href: batchLink(each.id) }, h("strong", each.name)), "tight"],
      ["Tool", (each) => each.tool, "tight quiet"],
      ["State", (each) => badge(each.state), "tight"],
      ["Progress", progress, "wide"],
      is("admin") && ["Tenant", (each) => each.tenant, "tight quiet"],
      ["Cost", spending, "number quiet"],
      ["Created", (each) => time(each.created_at), "number quiet"],
    ],
    items,
    (each) => each.id,
  );
}
