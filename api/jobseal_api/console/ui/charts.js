// Bars over time, and a bar of shares.

import { h } from "./dom.js";
import { clock, count, words } from "./format.js";
import { toneOf } from "./widgets.js";

const SECONDS = [2, 10, 30, 60, 120, 600, 1200, 3600, 7200, 21600, 43200];

/** `series` are [a point's field, its name]; they are stacked. With `seconds`, the scale ends on a round time. */
export function chart({ points, step, span, series, format = count, seconds = false }) {
  const total = (point) => series.reduce((sum, [field]) => sum + point[field], 0);
  const most = Math.max(0, ...points.map(total));
  const top = seconds ? (SECONDS.find((each) => each >= most) ?? Math.ceil(most / 86400) * 86400) : roundUp(most);
  const [slots, width] = [Math.round(span / step), step * 1000];
  // The server's clock may be ahead of this one.
  const end = Math.max(Math.ceil(Date.now() / width) * width, ...points.map((point) => +new Date(point.at)));

  const bar = (point) => {
    const x = slots - 1 - Math.round((end - new Date(point.at)) / width);
    let y = 100;
    const part = ([field]) => {
      const height = point[field] && Math.max(1.5, (point[field] / top) * 100);
      return h("rect", { class: toneOf(field), x: x + 0.14, width: 0.72, y: (y -= height), height });
    };
    const told = series.map(([field, name]) => `${format(point[field])} ${name}`).join(", ");
    return (
      x >= 0 &&
      h(
        "g",
        { key: point.at },
        h("title", `${clock(point.at)}: ${told}`),
        h("rect.slot", { x, width: 1, y: 0, height: 100 }),
        series.map(part),
      )
    );
  };
  const summary = `${series.map(([, name]) => name).join(" and ")}: at most ${format(most)}`;
  return h(
    "div.chart",
    h(
      "div.scale",
      [top, top / 2, 0].map((mark) => h("span", format(mark))),
    ),
    h(
      "svg",
      { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: "none", role: "img", "aria-label": summary },
      [0, 50, 100].map((y) => h("line", { x1: 0, x2: slots, y1: y, y2: y })),
      points.map(bar),
    ),
    h(
      "div.times",
      [1, 0.5, 0].map((back) => h("span", clock(end - back * span * 1000, "short"))),
    ),
  );
}

/** `counts` are by state. */
export function shares(counts, total) {
  const order = ["succeeded", "failed", "needs_review", "cancelled", "skipped", "running", "generating"];
  const parts = order.filter((state) => counts[state]);
  const told = parts.map((state) => `${count(counts[state])} ${words(state)}`).join(", ") || "None has started";
  let x = 0;
  const part = (state) =>
    h("rect", { class: toneOf(state), x: (x += counts[state]) - counts[state], width: counts[state], height: 1 });
  return h(
    "svg.shares",
    { viewBox: `0 0 ${total || 1} 1`, preserveAspectRatio: "none", role: "img" },
    h("title", told),
    parts.map(part),
  );
}

function roundUp(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, most)));
  return [2, 4, 6, 8, 10].map((each) => each * unit).find((each) => each >= most);
}
