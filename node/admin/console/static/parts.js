// Small pieces that the views share.

import { h } from "./dom.js";

// These ask the page to draw itself again, and to ask the node again first.
export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));

export const number = (value) => Number(value).toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const time = (ms) => new Date(Number(ms)).toLocaleString();
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const queueLink = (name) => h("a", { href: `#/queue/${name}` }, name);
export const problem = (error) => error && h("p", { class: "problem", role: "alert" }, error.message);

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

export function duration(seconds) {
  if (seconds === null) return "–";
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const at = units.findIndex(([size]) => seconds >= size || size === 1);
  const [[size, unit], next] = [units[at], units[at + 1]];
  const rest = next && Math.floor((seconds % size) / next[0]);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${next[1]}` : ""}`;
}

export function bytes(size) {
  const [scale, unit] = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([each]) => size >= each) ?? [];
  return scale ? `${number((size / scale).toFixed(1))} ${unit}` : `${size} B`;
}

export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);

export const tile = (label, value, picture) =>
  h("div", { class: "card tile" }, h("span", {}, label), h("strong", {}, value), picture);

export const tagsCard = (tags) =>
  card("Tags", Object.keys(tags).length ? facts(Object.entries(tags)) : h("p", { class: "dim" }, "None."));

export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));

export const facts = (pairs) =>
  h("dl", { class: "facts" }, pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

// Each column is its heading, the class of its cells, and how to read one from a row.
export function table(columns, rows, keyOf) {
  const head = columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (row) => columns.map(([, kind, read]) => h("td", { class: kind }, read(row)));
  return h("div", { class: "scroll" },
    h("table", {},
      h("thead", {}, h("tr", {}, head)),
      h("tbody", {}, rows.map((row) => h("tr", { "data-key": keyOf(row) }, cells(row))))));
}

export const pager = (label, previous, next) =>
  h("div", { class: "pager" },
    h("span", {}, label),
    button("Previous", previous, { disabled: !previous }),
    button("Next", next, { disabled: !next }));

let noticeTimer;

export function notify(text) {
  const notice = document.querySelector("#notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 5000);
}
