// A modal form. It stays open, with the server's reason, until `submit` succeeds.

import { h, patch } from "./dom.js";
import { button, notify, problem } from "./parts.js";

export function field(label, name, attributes = {}, hint = "") {
  const { rows, value, ...rest } = attributes;
  const input = rows
    ? h("textarea", { name, rows, spellcheck: "false", ...rest }, value)
    : h("input", { name, value, autocomplete: "off", spellcheck: "false", ...rest });
  return h("label", {}, h("span", {}, label), input, hint && h("small", {}, hint));
}

// `submit` gets the form's values, and returns what to tell the user.
export function openDialog(title, content, action, submit, tone = "primary") {
  const errors = h("div");
  const confirm = h("button", { class: tone }, action);
  const form = h("form", {},
    h("h2", { id: "dialog-title" }, title),
    content,
    errors,
    h("div", { class: "buttons" }, button("Cancel", () => dialog.close()), confirm));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.disabled) return;
    confirm.disabled = true;
    try {
      notify(await submit(Object.fromEntries(new FormData(form))));
      dialog.close();
      dispatchEvent(new Event("changed"));
    } catch (error) {
      patch(errors, problem(error));
    }
    confirm.disabled = false;
  };
  document.body.append(dialog);
  dialog.showModal();
}

// Lines of NAME=VALUE.
export function parsePairs(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`Write “${line}” as name=value.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}
