// Builds and updates the page. Strings only ever become text nodes or attribute values.

const SVG_TAGS = new Set(["svg", "polyline", "polygon"]);
const HANDLERS = ["onclick", "oninput", "onchange"];

export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// Changes only what differs, so that focus, selections and typing outlive each refresh.
export function patch(parent, children) {
  const wanted = [...h("div", {}, children).childNodes];
  const keys = new Set(wanted.map((node) => node.dataset?.key));
  for (const node of [...parent.childNodes]) {
    if (node.dataset?.key && !keys.has(node.dataset.key)) node.remove();
  }
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (present.dataset?.key !== node.dataset?.key) present.replaceWith(node);
    else if (node.nodeType !== Node.TEXT_NODE) patchElement(present, node);
    else if (present.data !== node.data) present.data = node.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(present, wanted) {
  for (const name of present.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  for (const name of HANDLERS) present[name] = wanted[name];
  patch(present, [...wanted.childNodes]);
}
