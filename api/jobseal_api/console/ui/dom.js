// Making elements, and bringing a page up to date in place. Text only ever becomes a text node.

const SVG = new Set(["svg", "path", "rect", "line", "g", "title"]);
// Characters that draw nothing, or reorder their neighbours, could make one input look like another.
const UNSEEN = /(?![\t\n\r\u200c-\u200f])[\p{Cc}\p{Cf}]/gu;

/**
 * `h("a.quiet", {href}, "text")`. `key` says which element of the last drawing this one continues.
 * One that is `kept` looks after itself, and is not brought up to date.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const given = children[0]?.constructor === Object ? children.shift() : {};
  const { key, kept, class: more, ...attributes } = given;
  if (classes.length || more) element.setAttribute("class", [...classes, more || ""].join(" ").trim());
  Object.assign(element, { key: key ?? selector, kept, live: {} });
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on") || name === "checked" || name === "indeterminate") element.live[name] = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  Object.assign(element, element.live);
  element.append(...nodes(children));
  return element;
}

/** Gives `parent` these children, keeping the elements that stay, and with them focus, selection and typed text. */
export function patch(parent, ...children) {
  const spare = [...parent.childNodes];
  const wanted = nodes(children).map((node) => {
    const index = spare.findIndex((old) => old.nodeName === node.nodeName && old.key === node.key);
    return index < 0 ? node : update(spare.splice(index, 1)[0], node);
  });
  for (const node of spare) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, node) {
  if (old.kept) return old;
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  if (old instanceof HTMLInputElement && old.defaultValue !== node.defaultValue) old.value = node.defaultValue;
  const theirs = (name) => name === "open"; // whether a <details> is open is up to the reader
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name) && !theirs(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value && !theirs(name)) old.setAttribute(name, value);
  }
  for (const name of Object.keys(old.live)) if (!(name in node.live)) old[name] = null;
  Object.assign(old, node.live, { live: node.live });
  patch(old, [...node.childNodes]);
  if (old instanceof HTMLSelectElement && old !== document.activeElement) {
    old.selectedIndex = Math.max(
      0,
      [...old.options].findIndex((option) => option.defaultSelected),
    );
  }
  return old;
}

function nodes(children) {
  const escape = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return children
    .flat(Infinity)
    .filter((child) => isShown(child) && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(String(child).replace(UNSEEN, escape))));
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}
