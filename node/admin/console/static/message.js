// One message in a list. Once it is opened, it has its whole body.

import { call, lastPart } from "./api.js";
import { readable } from "./bodies.js";
import { h } from "./dom.js";
import { badge, button, counted, facts, notify, problem, redraw, time } from "./parts.js";

const TONES = { visible: "good", "in flight": "info", delayed: "warn" };

// The message at this position, or undefined if it has left.
export async function peekAt(QueueUrl, message, MaxBodyCharacters) {
  const { Messages } = await call("QuorumQ.PeekMessages", { QueueUrl, At: placeOf(message), MaxBodyCharacters });
  return Messages.find(({ Position }) => Position === message.Position);
}

export const placeOf = ({ Position, Attributes }) => ({ Position, MessageGroupId: Attributes.MessageGroupId });

// What is kept of a message while it is open.
export function opening(QueueUrl, message) {
  const opened = { body: !message.BodyIsCut && message.Body, shown: readable(message.Body) };
  if (message.BodyIsCut) {
    peekAt(QueueUrl, message).then((whole) => {
      if (!whole) throw new Error("The message has left the queue.");
      Object.assign(opened, { body: whole.Body, shown: readable(whole.Body) });
    }).catch((error) => (opened.failure = new Error(`This is only the start. ${error.message}`))).then(redraw);
  }
  return opened;
}

function copy(body) {
  if (!isSecureContext) return notify("Browsers let a page copy only over HTTPS. Download it instead.");
  navigator.clipboard.writeText(body).then(() => notify("Copied."), () => notify("The browser did not allow copying."));
}

function download(name, body) {
  const href = URL.createObjectURL(new Blob([body], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function contents(message, { body, shown, failure }, tools) {
  const system = Object.entries(message.Attributes)
    .map(([name, value]) => [name, name.endsWith("Timestamp") ? time(value) : value]);
  const own = Object.entries(message.MessageAttributes).map(([name, value]) => [
    name,
    [value.StringValue ?? `${value.BinaryValue} (base64)`, h("small", {}, value.DataType)],
  ]);
  return h("div", { class: "message" },
    h("div", {},
      h("pre", { tabindex: 0 }, shown),
      problem(failure),
      h("div", { class: "tools" },
        button("Copy body", () => copy(body), { disabled: !body }),
        button("Download", () => download(`${message.MessageId}.txt`, body), { disabled: !body }),
        tools)),
    h("div", {},
      h("div", {}, own.length > 0 && [h("h3", {}, "Attributes"), facts(own)]),
      h("h3", {}, "Details"),
      facts([["MessageId", message.MessageId], ...system])));
}

export function messageRow(message, { preview, opened, isTicked, onTick, onToggle, tools }) {
  const { Attributes, MessageId, State } = message;
  return h("div", { class: "row", "data-key": message.Position },
    h("input", {
      type: "checkbox",
      "aria-label": `Choose message ${MessageId}`,
      checked: isTicked,
      disabled: State === "gone",
      onchange: (event) => onTick(event.target.checked),
    }),
    h("details", { ontoggle: (event) => onToggle(event.target.open) },
      h("summary", {},
        badge(State, TONES[State]),
        h("code", {}, preview),
        h("span", { class: "dim wide source" }, Attributes.DeadLetterQueueSourceArn && `from ${lastPart(Attributes.DeadLetterQueueSourceArn)}`),
        h("span", { class: "dim wide" }, counted(Number(Attributes.ApproximateReceiveCount), "receive")),
        h("span", { class: "dim wide" }, time(Attributes.SentTimestamp))),
      opened && contents(message, opened, State === "gone" ? h("span", { class: "dim" }, "It has left the queue.") : tools)));
}
