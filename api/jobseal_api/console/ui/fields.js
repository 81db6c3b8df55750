// A form's fields, from a JSON Schema. The API validates; what has no control of its own is typed as JSON.

import { isObject, parse } from "../json.js";
import { h } from "./dom.js";
import { select } from "./widgets.js";

const DEPTH = 3; // a schema may refer to itself
const BOUNDS = { minimum: "at least", exclusiveMinimum: "over", maximum: "at most", exclusiveMaximum: "under" };
const EXAMPLES = { date: "2030-01-31", "date-time": "2030-01-31T09:00:00Z", time: "09:00:00", duration: "PT1H30M" };

export class BadField extends Error {
  constructor(field, message) {
    super(`\`${field}\`: ${message}`);
    this.details = { errors: [{ field, message }] };
  }
}

/** {element, read(upload)}. `read` gives the input, without what was left empty, so that defaults apply. */
export function fields(root) {
  let made = 0;

  function resolve(given) {
    const { $ref, anyOf, ...rest } = isObject(given) ? given : {};
    const options = anyOf?.filter((option) => option.type !== "null");
    if ($ref) return { ...resolve(root.$defs[$ref.split("/").at(-1)]), description: undefined, ...rest };
    return options?.length === 1 ? { ...resolve(options[0]), ...rest, nullable: anyOf.length > 1 } : rest;
  }

  function group(schema, trail) {
    const parts = Object.entries(schema.properties ?? {}).map(([name, each]) => [
      name,
      one(resolve(each), [...trail, name], schema.required?.includes(name)),
    ]);
    return {
      element: parts.map(([, part]) => part.element),
      async read(upload) {
        const entries = [];
        for (const [name, part] of parts) entries.push([name, await part.read(upload)]);
        return Object.fromEntries(entries.filter(([, given]) => given !== undefined));
      },
    };
  }

  function one(schema, trail, needed) {
    const [name, id] = [trail.join("."), `field-${++made}`];
    const title = [trail.at(-1), !needed && h("small", " optional")];
    const absent = needed && schema.nullable ? null : undefined;
    if (schema.properties && !isFile(schema) && trail.length < DEPTH) {
      const inner = group(schema, trail);
      const element = h("fieldset.group", h("legend", title), inner.element);
      const read = async (upload) => {
        const given = await inner.read(upload);
        return Object.keys(given).length || (needed && !schema.nullable) ? given : absent;
      };
      return { element, read };
    }
    const { control, read, hint } = controlFor(schema, resolve(schema.items), name);
    Object.assign(control, { id });
    control.dataset.field = name;
    control.ariaRequired = String(Boolean(needed));
    control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
    const bounds = Object.entries(BOUNDS)
      .filter(([bound]) => bound in schema)
      .map(([bound, text]) => `${text} ${JSON.stringify(schema[bound])}`);
    const hints = [schema.description, [hint, ...bounds].filter(Boolean).join(", ")].filter(Boolean);
    return {
      element: h(
        "div.field",
        h("label", { for: id }, title),
        control,
        h("small", { id: `${id}-hint` }, hints.join(" · ")),
        h("small.wrong", { id: `${id}-error` }),
      ),
      read: async (upload) => (control.value === "" ? absent : read(upload)),
    };
  }

  return group(resolve(root), []);
}

/** Puts each of a refusal's messages beside its field, and moves to the first. */
export function markErrors(form, errors = []) {
  let first = null;
  for (const control of form.querySelectorAll("[data-field]")) {
    const own = errors.filter(({ field }) => `${field}.`.startsWith(`${control.dataset.field}.`));
    control.ariaInvalid = String(own.length > 0);
    document.getElementById(`${control.id}-error`).textContent = own.map(({ message }) => message).join(" ");
    if (own.length) first ??= control;
  }
  first?.focus();
}

function isFile(schema) {
  return Boolean(schema.properties?.sha256 && schema.properties.media_type);
}

function controlFor(schema, items, name) {
  const usual = schema.default ?? undefined;
  const shown = (given) => (typeof given === "string" ? given : JSON.stringify(given));
  const placeholder = usual === undefined ? EXAMPLES[schema.format] : shown(usual);
  const choices = schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" && [true, false]);

  if (isFile(schema) || (schema.type === "array" && isFile(items))) {
    const multiple = schema.type === "array";
    const control = h("input", { type: "file", multiple });
    return {
      control,
      read: (upload) => (multiple ? Promise.all([...control.files].map(upload)) : upload(control.files[0])),
    };
  }
  if (choices) {
    const options = choices.map((choice, index) => [String(index), shown(choice)]);
    const control = select({}, [["", usual === undefined ? "Choose…" : `Default (${placeholder})`], ...options]);
    return { control, read: () => choices[control.value] };
  }
  if (schema.type === "string") {
    const control = schema.format ? h("input", { placeholder }) : h("textarea", { rows: 1, placeholder, onkeydown });
    return { control, read: () => control.value, hint: schema.format };
  }
  const numeric = schema.type === "integer" || schema.type === "number";
  const control = numeric
    ? h("input.narrow", { placeholder })
    : h("textarea.mono", { rows: 2, placeholder, spellcheck: "false" });
  const hint =
    { integer: "A whole number", number: "A number", array: "A JSON list", object: "A JSON object" }[schema.type] ??
    "JSON";
  const read = () => {
    try {
      return parse(control.value);
    } catch {
      throw new BadField(name, numeric ? "This is not a number" : "This is not JSON. Text needs double quotes");
    }
  };
  return { control, read, hint };
}

/** A field of one line looks like any other, so Enter submits. Shift-Enter begins a second line. */
function onkeydown(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.value.includes("\n")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
