// A job's states, and how it stands in a few words.

import { h } from "../ui/dom.js";
import { duration, label, relative, secondsBetween, whyWaiting } from "../ui/format.js";
import { idLink, prose } from "../ui/widgets.js";

const FINAL = ["succeeded", "failed", "cancelled"];
export const STATES = [
  "awaiting_approval",
  "scheduled",
  "blocked",
  "queued",
  "running",
  "generating",
  "needs_review",
  ...FINAL,
];

export const isFinal = (job) => FINAL.includes(job.state);
export const isSettled = (job) => isFinal(job) || job.state === "needs_review";
const isActive = (job) => job.state === "running" || job.state === "generating";

export function took(job) {
  return job.started_at && job.state !== "needs_review"
    ? duration(secondsBetween(job.started_at, job.finished_at))
    : null;
}

export const wasMerged = (job) => ["debounced", "duplicate"].includes(job.error?.cause) && job.error.code === "replaced";

export function standing(job) {
  if (wasMerged(job)) return ["Merged into ", idLink(job.retried_as)];
  if (isSettled(job)) return [job.retried_as && "Retried. ", job.state !== "succeeded" && prose(job.error?.message)];
  if (job.ending) return `Undoing its steps, to end as ${job.ending}`;
  if (job.cancel_requested) return "Stopping…";
  if (job.waiting === "timer" && job.due_at) return `Waits for a timer, due ${relative(job.due_at)}`;
  if (job.waiting === "earlier_job" && job.behind) return ["Waits for ", idLink(job.behind), ", which has the same key"];
  if (job.waiting) return whyWaiting(job.waiting, job.generation ? "poller" : "worker");
  if (job.state === "scheduled") return `Due ${relative(job.due_at)}`;
  if (!isActive(job)) return null;
  const { fraction = null, message } = job.progress ?? {};
  return [
    fraction !== null && h("progress", { value: fraction, max: 1, "aria-label": "Progress" }),
    fraction !== null && `${Math.round(fraction * 100)}% `,
    message ?? (job.generation?.phase && label(job.generation.phase)),
  ];
}
