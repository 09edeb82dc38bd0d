// Builds and updates the page. Strings only ever become text nodes or attribute values.

const SVG_TAGS = new Set(["svg", "polyline", "polygon"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "ontoggle"];

// A child that is left out stays as empty text, so that its siblings keep their places.
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value || value === 0 || value === "") element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).map((child) => (child || child === 0 ? child : "")));
  return element;
}

// Changes only what differs, so that focus, scrolling, selections and typing outlive each refresh.
export function patch(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, [...h("div", {}, children).childNodes]);
  // A row loses the focus when it moves.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const keyOf = (node) => node.dataset?.key;

function patchChildren(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  const [keyed, unkeyed] = [new Map(), []];
  for (const node of [...parent.childNodes]) {
    if (!keyOf(node)) unkeyed.push(node);
    else if (keys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  const nodes = wanted.map((node) => {
    const present = keyOf(node) ? keyed.get(keyOf(node)) : unkeyed.shift();
    if (present?.nodeName !== node.nodeName) {
      present?.remove();
      return node;
    }
    if (node.nodeType !== Node.TEXT_NODE) patchElement(present, node);
    else if (present.data !== node.data) present.data = node.data;
    return present;
  });
  for (const node of unkeyed) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patchElement(present, wanted) {
  for (const name of present.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  for (const name of HANDLERS) present[name] = wanted[name];
  if (wanted.type === "checkbox") present.checked = wanted.checked;
  patchChildren(present, [...wanted.childNodes]);
}
