// Ticking jobs, to act on them together.

import { redraw } from "../screen.js";
import { h } from "../ui/dom.js";
import { short, toolName } from "../ui/format.js";
import { button } from "../ui/widgets.js";
import { actionButtons, canActOn } from "./actions.js";

export class Selection {
  // By the state in which each was ticked: a job that has moved on is no longer what the reader chose.
  #states = new Map();

  of(jobs) {
    return jobs.filter((job) => this.#states.get(job.id) === job.state && canActOn(job));
  }

  box(job) {
    return canActOn(job) && this.#box([job], `Select ${toolName(job)} ${short(job.id)}`);
  }

  allBox(jobs) {
    return jobs.some(canActOn) && this.#box(jobs.filter(canActOn), "Select all");
  }

  bar(jobs, only) {
    const chosen = this.of(jobs);
    return (
      chosen.length > 0 &&
      h(
        "div.bulk",
        { role: "group", "aria-label": "Selected jobs" },
        h("span", `${chosen.length} selected`),
        actionButtons(chosen, { counted: true, only }),
        button("Clear", () => this.#set(jobs, false), "bare"),
      )
    );
  }

  #box(jobs, name) {
    const ticked = this.of(jobs).length;
    return h("input", {
      type: "checkbox",
      "aria-label": name,
      checked: ticked === jobs.length,
      indeterminate: ticked > 0 && ticked < jobs.length,
      onchange: (event) => this.#set(jobs, event.target.checked),
    });
  }

  #set(jobs, ticked) {
    for (const job of jobs) this.#states.set(job.id, ticked && job.state);
    redraw();
  }
}
