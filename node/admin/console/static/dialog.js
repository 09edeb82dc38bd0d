// A modal form. It stays open, with the server's reason, until `submit` succeeds.

import { call, Failure, randomId } from "./api.js";
import { h, patch } from "./dom.js";
import { button, notify, reload } from "./parts.js";
import { inFormWords } from "./wording.js";

const UNCERTAIN = "It is not known whether this was done. Trying again unchanged, within two minutes, cannot do it twice.";

class Warning extends Error {}

export function field(label, name, attributes = {}, hint = "") {
  const { rows, value, ...rest } = attributes;
  const input = rows
    ? h("textarea", { name, rows, spellcheck: "false", ...rest }, value)
    : h("input", { name, value, autocomplete: "off", spellcheck: "false", ...rest });
  return h("label", {}, h("span", {}, label), input, hint && h("small", {}, hint));
}

// A browser's own number field drops what else is typed, so that 10MB would be saved as 10. The
// node checks the range.
export const WHOLE_NUMBER = { inputmode: "numeric", pattern: " *[0-9]+ *", title: "A whole number, in digits alone" };
export const DECIMAL = { inputmode: "decimal", pattern: " *[0-9]*[.]?[0-9]+ *", title: "A number such as 20 or 0.5" };

export const choice = (label, name, options, chosen) =>
  h("label", {}, h("span", {}, label),
    h("select", { name }, Object.entries(options).map(([value, text]) => h("option", { value, selected: value === chosen }, text))));

export const tick = (label, name, checked = false) =>
  h("label", { class: "tick" }, h("input", { type: "checkbox", name, checked }), h("span", {}, label));

// `submit` gets the form's values and its `tools`, and returns what to tell the user.
export function openDialog(title, content, action, submit, tone = "primary") {
  const invocation = randomId();
  const outcome = h("div", { tabindex: -1 });
  const confirm = h("button", { class: tone }, action);
  const cancel = button("Cancel", () => dialog.close());
  const form = h("form", {},
    h("h2", { id: "dialog-title" }, title), content, outcome, h("div", { class: "buttons" }, cancel, confirm));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  const say = (text, kind) => patch(outcome, h("p", { class: kind, role: kind.includes("problem") ? "alert" : "status" }, text));
  const warnedAbout = new Set();
  let isBusy, hasChanges;

  // A request that has left cannot be called back, so the form stays until it is answered.
  dialog.addEventListener("cancel", (event) => isBusy && event.preventDefault());
  dialog.onclose = () => (isBusy && dialog.isConnected ? dialog.showModal() : dialog.remove());
  form.oninput = () => {
    confirm.textContent = action;
    warnedAbout.clear();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const values = Object.fromEntries(new FormData(form));
    const tools = {
      // For a call that changes something.
      change(name, parameters) {
        hasChanges = true;
        return call(name, parameters, invocation);
      },
      // The first time for each subject since the form was last edited, it stops the submission.
      warn(text, subject = "") {
        if (warnedAbout.has(subject)) return;
        warnedAbout.add(subject);
        throw new Warning(text);
      },
      // The cluster says what a change would drop or open.
      async warnOfDangers(preview, parameters) {
        const { Dangers } = await call(preview, parameters);
        if (Dangers.length) tools.warn(Dangers.join(" "), preview);
      },
      progress: (text) => say(text, "dim"),
    };
    isBusy = cancel.disabled = true;
    confirm.ariaDisabled = "true";
    hasChanges = false;
    say("Waiting for the cluster. This cannot be cancelled now.", "dim");
    try {
      notify(await submit(values, tools));
      isBusy = false;
      dialog.close();
    } catch (error) {
      const isUncertain = error.isUncertain && hasChanges;
      const text = error instanceof Failure ? inFormWords(error) : error.message;
      say(isUncertain ? `${text} ${UNCERTAIN}` : text, error instanceof Warning ? "problem warn" : "problem");
      if (!dialog.isConnected) notify(`${title}: ${error instanceof Warning ? "Nothing was changed." : text}`);
      if (error instanceof Warning) {
        confirm.textContent = `${action} anyway`;
        outcome.focus(); // or a second Enter would agree before the warning is read
      }
      if (isUncertain) cancel.textContent = "Close";
    }
    isBusy = cancel.disabled = false;
    confirm.ariaDisabled = null;
    reload();
  };
  document.body.append(dialog);
  dialog.showModal();
}

// A form is about the page that it was opened on, and must not be answered over another.
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
}

export function confirmByName(verb, noun, name, warnings, submit) {
  const content = [
    warnings.filter(Boolean).map((warning, index) => h("p", { class: index > 0 && "problem warn" }, warning)),
    field(`Type the ${noun}'s name to confirm`, "name", { required: true }),
  ];
  openDialog(`${verb} ${name}?`, content, `${verb} ${noun}`, (values, tools) => {
    if (values.name.trim() !== name) throw new Error(`That is not “${name}”.`);
    return submit(tools);
  }, "danger");
}

// Lines of NAME=VALUE.
export function parsePairs(text, label) {
  const pairs = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const at = line.indexOf("=");
    const name = line.slice(0, Math.max(at, 0)).trim();
    if (!name) throw new Error(`${label}: write “${line}” as name=value.`);
    if (pairs.has(name)) throw new Error(`${label}: “${name}” is given twice.`);
    pairs.set(name, line.slice(at + 1).trim());
  }
  return Object.fromEntries(pairs);
}

const tagLines = (tags) => Object.entries(tags).map((pair) => pair.join("=")).join("\n");

export const tagsField = (tags) =>
  field("Tags", "tags", { rows: 2, value: tagLines(tags) }, "One name=value on each line.");

// A name may itself hold "=", so lines that are as they were are not parsed again.
export function tagsIn(text, before) {
  if (text.replaceAll("\r", "") === tagLines(before).replaceAll("\r", "")) return before;
  const lines = new Set(text.split(/\r?\n/));
  const kept = Object.entries(before).filter((pair) => lines.delete(pair.join("=")));
  return { ...Object.fromEntries(kept), ...parsePairs([...lines].join("\n"), "Tags") };
}

// Gives only what differs from `before`, so that a colleague's change stays. A try whose answer was
// lost may have been saved, so whatever it sent is sent again.
export function changesSince(before, removed) {
  const sent = new Set();
  const valueIn = (values, name) => (Object.hasOwn(values, name) ? values[name] : removed);
  return (wanted) => {
    const names = [...Object.keys(before), ...Object.keys(wanted)];
    for (const name of names) if (valueIn(before, name) !== valueIn(wanted, name)) sent.add(name);
    return Object.fromEntries([...sent].map((name) => [name, valueIn(wanted, name)]));
  };
}
