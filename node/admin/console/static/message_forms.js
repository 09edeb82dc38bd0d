// The forms that send, move and delete messages.

import { call, isFifo, randomId } from "./api.js";
import { field, openDialog, parsePairs, WHOLE_NUMBER } from "./dialog.js";
import { h, patch } from "./dom.js";
import { placeOf } from "./message.js";
import { counted, number } from "./parts.js";
import { searchFor } from "./search.js";
import { queueArn } from "./session.js";

const PICKED_MAX = 100; // in one call
const SHOWN_MAX = 10;
const SHOWN_CHARACTERS = 100;
const ANEW = "Each message is sent anew, with a new id and a receive count of zero.";

const destinationField = (required) =>
  field("To the queue", "to", { required, placeholder: !required && "where it came from" });

function destinationIn(values, source) {
  const name = values.to.trim();
  if (name === source) throw new Error("To the queue: name another queue than this one.");
  return name || null;
}

export function sendMessage(QueueUrl) {
  const fifo = isFifo(QueueUrl);
  const fields = [
    field("Body", "body", { rows: 7, required: true }),
    h("div", { class: "columns" },
      field("Group id", "group", { required: fifo, placeholder: !fifo && "none" }),
      fifo
        ? field("Deduplication id", "deduplication", { placeholder: "a random one" })
        : field("Delay, seconds", "delay", { ...WHOLE_NUMBER, placeholder: "the queue's" })),
    field("Attributes", "attributes", { rows: 2 }, "One name=value on each line."),
  ];
  const deduplicationId = randomId();
  openDialog(`Send to ${QueueUrl}`, fields, "Send", async (values, { change }) => {
    const typed = Object.entries(parsePairs(values.attributes, "Attributes"))
      .map(([name, StringValue]) => [name, { DataType: "String", StringValue }]);
    const sent = await change("QuorumQ.SendMessage", {
      QueueUrl,
      MessageBody: values.body,
      MessageAttributes: Object.fromEntries(typed),
      MessageGroupId: values.group.trim() || null,
      MessageDeduplicationId: fifo ? values.deduplication.trim() || deduplicationId : null,
      DelaySeconds: values.delay ? Number(values.delay) : null,
    });
    return `Sent as ${sent.MessageId}.`;
  });
}

// Counts what calls of MoveMessages or RemoveMessages have done, and why not more.
function tally(verb) {
  const reasons = new Map();
  let done = 0;
  const sofar = () => `${verb} ${counted(done, "message")}.`;
  return {
    add({ Done, Failed }) {
      done += Done;
      for (const { Message } of Failed) reasons.set(Message, (reasons.get(Message) ?? 0) + 1);
    },
    sofar,
    // A call that fails must not hide what the earlier ones have done.
    rethrow(error) {
      error.message = `${sofar()} ${error.message}`;
      throw error;
    },
    // What is left undone must be read, so it stays in the form.
    end() {
      const left = [...reasons].map(([reason, count]) => `${number(count)} stayed: ${reason}`);
      if (left.length) throw new Error(`${sofar()} ${left.join(" ")}`);
      return sofar();
    },
  };
}

// `onGone` is told of the messages that have left the queue, which a second try leaves out.
function onPicked(action, verb, QueueUrl, messages, onGone) {
  return async (change, parameters) => {
    if (!messages.length) return "Nothing was left to do.";
    const outcome = tally(verb);
    const answer = await change(action, { QueueUrl, Messages: messages.map(placeOf), ...parameters });
    const failed = new Set(answer.Failed.map((each) => each.Position));
    onGone(messages.filter((message) => !failed.has(message.Position)));
    messages = messages.filter((message) => failed.has(message.Position));
    outcome.add(answer);
    return outcome.end();
  };
}

export function removeMessages(QueueUrl, messages, onGone) {
  const what = messages.length === 1 ? `Message ${messages[0].MessageId}` : `These ${messages.length} messages`;
  const remove = onPicked("QuorumQ.RemoveMessages", "Deleted", QueueUrl, messages, onGone);
  openDialog(`Delete ${counted(messages.length, "message")}?`, h("p", {}, `${what} will be gone for good.`),
    "Delete", (_, { change }) => remove(change), "danger");
}

export function moveMessages(QueueUrl, messages, onGone) {
  const needsDestination = messages.every((message) => !message.Attributes.DeadLetterQueueSourceArn);
  const move = onPicked("QuorumQ.MoveMessages", "Moved", QueueUrl, messages, onGone);
  openDialog(`Redrive ${counted(messages.length, "message")}`, [h("p", {}, ANEW), destinationField(needsDestination)],
    "Redrive", (values, { change }) => move(change, { Destination: destinationIn(values, QueueUrl) }));
}

export function redrive(name, count) {
  const fields = [
    h("p", {}, `All that is visible in the queue moves, now ${counted(count, "message")}. ${ANEW}`),
    h("div", { class: "columns" },
      destinationField(false),
      field("Messages a second", "rate", { ...WHOLE_NUMBER, placeholder: "no limit" })),
  ];
  openDialog(`Redrive all of ${name}`, fields, "Start", async (values, { change }) => {
    const destination = destinationIn(values, name);
    await change("StartMessageMoveTask", {
      SourceArn: queueArn(name),
      DestinationArn: destination && queueArn(destination),
      MaxNumberOfMessagesPerSecond: values.rate ? Number(values.rate) : null,
    }).catch((error) => {
      throw destination && error.code === "ResourceNotFoundException" ? new Error("There is no such queue to redrive to.") : error;
    });
    return "The redrive has started.";
  });
}

// All that the search finds, on any page. They are shown first, and only those then move.
export function redriveFound(QueueUrl, terms) {
  const shown = h("div");
  const outcome = tally("Moved");
  let places;

  async function find(progress) {
    const [found, first] = [[], []];
    for (let After = "0"; After && shown.isConnected;) {
      progress(`Searching. Found ${number(found.length)} so far.`);
      const page = await call("QuorumQ.PeekMessages", { QueueUrl, After, MaxResults: 500, MaxBodyCharacters: SHOWN_CHARACTERS, ...searchFor(terms) });
      found.push(...page.Messages.map(placeOf));
      first.push(...page.Messages.slice(0, SHOWN_MAX - first.length));
      After = page.Next;
    }
    if (!found.length) throw new Error("No message matches, so nothing was changed.");
    patch(shown, h("ul", {},
      first.map((message) => h("li", {}, h("code", {}, message.Excerpt ?? message.Body))),
      found.length > first.length && h("li", {}, `and ${number(found.length - first.length)} more`)));
    return found;
  }

  const fields = [h("p", {}, `All that the search finds moves, on any page. It is shown here first. ${ANEW}`), destinationField(false), shown];
  openDialog("Redrive all that is found", fields, "Redrive", async (values, { change, warn, progress }) => {
    const Destination = destinationIn(values, QueueUrl);
    places ??= await find(progress);
    warn(`This moves ${counted(places.length, "message")}. Keep this page open until it ends.`);
    while (places.length) {
      const Messages = places.slice(0, PICKED_MAX);
      outcome.add(await change("QuorumQ.MoveMessages", { QueueUrl, Messages, Destination }).catch(outcome.rethrow));
      places.splice(0, PICKED_MAX);
      progress(outcome.sofar());
    }
    return outcome.end();
  });
}

// SQS's redrive stops at the first message that cannot go back. This passes over those.
export function redriveTheOthers(QueueUrl, size) {
  const text = "Every message that can go back to its source does so, as fast as it can. Keep this page open until it ends.";
  openDialog("Redrive the others", h("p", {}, text), "Start", async (_, { change, progress }) => {
    const outcome = tally("Moved");
    // A message that fails again comes back at the end, and must not go round for ever.
    for (let [After, left] = ["0", size]; After && left > 0; left -= PICKED_MAX) {
      const MaxResults = Math.min(left, PICKED_MAX);
      const page = await call("QuorumQ.PeekMessages", { QueueUrl, After, MaxResults, MaxBodyCharacters: 1 }).catch(outcome.rethrow);
      const Messages = page.Messages.map(placeOf);
      if (Messages.length) outcome.add(await change("QuorumQ.MoveMessages", { QueueUrl, Messages }).catch(outcome.rethrow));
      progress(outcome.sofar());
      [After, left] = [page.Next, left + PICKED_MAX - Messages.length];
    }
    return outcome.end();
  });
}

export function cancelRedrive(TaskHandle) {
  openDialog("Stop the redrive?", h("p", {}, "What has been moved stays moved."), "Stop", async (_, { change }) => {
    await change("CancelMessageMoveTask", { TaskHandle });
    return "Stopped.";
  }, "danger");
}
