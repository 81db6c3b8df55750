// Who is signed in, and what to offer them. The API decides; this only hides what it would refuse.

import { get } from "./api.js";

const MODES = ["read_only", "ask", "full"];

export let me = null;
export let catalog = null;

export async function identify() {
  [me, catalog] = await Promise.all([get("me"), get("tools")]);
}

export async function reloadCatalog() {
  catalog = await get("tools");
}

export const is = (role) => me.role === role || me.role === "admin";

/** Whether the key's list of tools, if it has one, holds any of these. */
export function mayUse(...names) {
  return !me.tools || names.some((name) => me.tools.includes(name?.split("@")[0]));
}

/** Whether it takes another key to approve the job. */
export const isOwn = (job) => Boolean(job.approval?.authors.includes(me.principal)) && !me.self_approval;

export const modeCovers = (mode) => MODES.indexOf(me.mode) >= MODES.indexOf(mode);

function mayCall(tool) {
  return modeCovers(tool.requires) && (tool.effect === "read" || tool.delegates || modeCovers("ask"));
}

/** The tools that the key may call now, by name. */
export async function callableTools() {
  await reloadCatalog();
  return catalog.tools.filter(mayCall).sort((one, other) => one.name.localeCompare(other.name));
}

/** Whether it may change what reaches every tool: queues, limits, tenants, providers and the cache. */
export const mayManage = () => me.role === "admin" && me.mode === "full" && !me.tools;

/** Whether its mode and tools let it act on the job. A key whose mode is `upTo` may act on a job of any mode. */
export function mayChange(job, upTo = "full") {
  const onlyReads = job.effect === "read" && !job.parent;
  return mayUse(job.tool, job.alias) && (onlyReads || modeCovers(job.mode) || modeCovers(upTo));
}

/** Whether it may change a batch or a schedule. */
export function maySteer({ tool, mode }) {
  const known = toolNamed(tool);
  return is("submitter") && mayUse(tool, known?.alias_of) && (known?.effect === "read" || modeCovers(mode));
}

/** Whether it may retry any of a tool's jobs. */
export function mayRetry(name) {
  const known = toolNamed(name);
  return is("submitter") && mayUse(name, known?.alias_of) && (known ? mayCall(known) : modeCovers("ask"));
}

export function toolNamed(label) {
  const [name, version] = label.split("@");
  const named = catalog.tools.filter((tool) => tool.name === name);
  return named.find((tool) => tool.version === version) ?? named.at(-1);
}

export const toolOf = (job) => toolNamed(`${job.alias ?? job.tool}@${job.version}`);
