// Inputs and results. Nothing of them is cut, and a string never looks like a number.

import { isObject } from "../json.js";
import { h } from "./dom.js";
import { size } from "./format.js";

const FILE_FIELDS = "media_type,name,sha256,size";

export function value(given) {
  if (!isObject(given) || isFile(given)) return single(given);
  const entries = Object.entries(given);
  if (!entries.length) return h("p.quiet", "Nothing");
  return h("dl.values", entries.map(([name, each]) => h("div", { key: name }, h("dt", name), h("dd", single(each)))));
}

function single(given) {
  if (typeof given === "string") return h("span.string", given);
  if (isFile(given)) return h("span", given.name, " ", h("small", given.media_type, " · ", size(given.size), " · ", h("span.mono", given.sha256)));
  if (Array.isArray(given) && given.length && given.every(isFile)) return given.map((file) => h("div", single(file)));
  const line = JSON.stringify(given);
  return h("pre", line.length <= 72 ? line : JSON.stringify(given, null, 2));
}

function isFile(given) {
  if (!isObject(given) || Object.keys(given).sort().join() !== FILE_FIELDS) return false;
  return Number.isInteger(given.size) && [given.name, given.media_type, given.sha256].every((each) => typeof each === "string");
}
