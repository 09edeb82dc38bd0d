// A queue's messages, a page at a time. Looking changes nothing.

import { removeMessage } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { badge, button, counted, empty, facts, pager, problem, time } from "./parts.js";

const PAGE_SIZE = 10;
const BODY_CHARACTERS_MAX = 20000;
const TONES = { visible: "good", "in flight": "info", delayed: "warn" };

// Only white space changes: parsing and writing again would round long numbers.
function readable(body) {
  try {
    if (typeof JSON.parse(body) !== "object") return body;
  } catch {
    return body;
  }
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, 20));
  return body.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return depth++, token + newLine();
    if (token === "}" || token === "]") return depth--, newLine() + token;
    return { ",": "," + newLine(), ":": ": " }[token] ?? token.trim();
  });
}

function row(queueName, message) {
  const { Attributes, MessageAttributes } = message;
  const system = Object.entries(Attributes)
    .map(([name, value]) => [name, name.endsWith("Timestamp") ? time(value) : value]);
  const own = Object.entries(MessageAttributes).map(([name, value]) => [
    name,
    [value.StringValue ?? `${value.BinaryValue} (base64)`, h("small", {}, value.DataType)],
  ]);
  return h("details", { "data-key": message.Position },
    h("summary", {},
      badge(message.State, TONES[message.State]),
      h("code", {}, message.Body.slice(0, 200)),
      h("span", { class: "dim" }, counted(Number(Attributes.ApproximateReceiveCount), "receive")),
      h("span", { class: "dim wide" }, time(Attributes.SentTimestamp))),
    h("div", { class: "message" },
      h("div", {},
        h("pre", { tabindex: 0 }, readable(message.Body)),
        message.BodyIsCut && h("p", { class: "dim" }, "This is only the start. For all of it, run ",
          h("code", {}, `quorumq peek ${queueName} --json`), ".")),
      h("div", {},
        own.length > 0 && [h("h3", {}, "Attributes"), facts(own)],
        h("h3", {}, "Details"),
        facts([["MessageId", message.MessageId], ...system]),
        button("Delete message", () => removeMessage(queueName, message), { class: "wary" }))));
}

export function messageList(queueName, refresh) {
  const starts = ["0"]; // of each page so far
  let answer, failure;

  function turn(change) {
    change();
    refresh();
  }

  function content() {
    if (failure) return problem(failure);
    if (!answer.Messages.length) return empty("No messages", "Send one, and it shows here at once.");
    return [
      h("div", {}, answer.Messages.map((message) => row(queueName, message))),
      (starts.length > 1 || answer.Next) && pager(
        `Page ${starts.length}`,
        starts.length > 1 && (() => turn(() => starts.pop())),
        answer.Next && (() => turn(() => starts.includes(answer.Next) || starts.push(answer.Next))),
      ),
    ];
  }

  return {
    async load() {
      try {
        answer = await call("QuorumQ.PeekMessages", {
          QueueUrl: queueName,
          After: starts.at(-1),
          MaxResults: PAGE_SIZE,
          MaxBodyCharacters: BODY_CHARACTERS_MAX,
        });
        failure = null;
        if (!answer.Messages.length && starts.length > 1) turn(() => starts.pop());
      } catch (error) {
        failure = error;
      }
    },
    render: () => h("section", { class: "card flush", "data-key": "messages" },
      h("h2", {}, "Messages", h("small", {}, "Oldest first. Looking is not receiving.")),
      content()),
  };
}
