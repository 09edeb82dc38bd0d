// Everything in the console that changes something.

import { arnOf, call, lastPart } from "./api.js";
import { field, openDialog, parsePairs } from "./dialog.js";
import { h } from "./dom.js";
import { counted } from "./parts.js";

// By attribute: the label, the lowest and highest value, and the default.
const NUMBERS = {
  VisibilityTimeout: ["Visibility timeout, seconds", 0, 43200, "30"],
  MessageRetentionPeriod: ["Retention, seconds", 60, 1209600, "345600"],
  DelaySeconds: ["Delay, seconds", 0, 900, "0"],
  ReceiveMessageWaitTimeSeconds: ["Long poll, seconds", 0, 20, "0"],
  MaximumMessageSize: ["Largest message, bytes", 1024, 1048576, "1048576"],
};

const isFifo = (name) => name.endsWith(".fifo");
const tagLines = (tags) => Object.entries(tags).map((pair) => pair.join("=")).join("\n");

export function redriveOf(attributes) {
  const policy = JSON.parse(attributes.RedrivePolicy ?? "null");
  return policy && { queue: lastPart(policy.deadLetterTargetArn), count: policy.maxReceiveCount };
}

function settingFields(attributes, tags) {
  const redrive = redriveOf(attributes);
  return [
    h("div", { class: "columns" },
      Object.entries(NUMBERS).map(([name, [label, min, max, usual]]) =>
        field(label, name, { type: "number", min, max, required: true, value: attributes[name] ?? usual }))),
    h("div", { class: "columns" },
      field("Dead-letter queue", "dead", { value: redrive?.queue, placeholder: "none" }),
      field("After this many receives", "count", { type: "number", min: 1, max: 1000, required: true, value: redrive?.count ?? 5 })),
    field("Tags", "tags", { rows: 2, value: tagLines(tags) }, "One name=value on each line."),
  ];
}

// Only what differs, so that a colleague's change and rights that the key lacks do not come in.
async function changedAttributes(values, attributes) {
  const changed = Object.keys(NUMBERS).filter((name) => values[name] !== attributes[name]);
  const changes = Object.fromEntries(changed.map((name) => [name, values[name]]));
  const [dead, before] = [values.dead.trim(), redriveOf(attributes)];
  if (!dead && before) changes.RedrivePolicy = "";
  if (dead && (dead !== before?.queue || Number(values.count) !== before.count)) {
    const arn = await arnOf(dead).catch((error) => {
      throw new Error(`Dead-letter queue ${dead}: ${error.message}`);
    });
    changes.RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn, maxReceiveCount: values.count });
  }
  return changes;
}

export function createQueue() {
  const name = field("Name", "name", { required: true, maxlength: 80 }, "End it with .fifo for a FIFO queue.");
  openDialog("Create a queue", [name, settingFields({}, {})], "Create", async (values) => {
    const QueueName = values.name.trim();
    const Attributes = await changedAttributes(values, {});
    if (isFifo(QueueName)) Attributes.FifoQueue = "true";
    await call("CreateQueue", { QueueName, Attributes, tags: Object.fromEntries(parsePairs(values.tags)) });
    location.hash = `#/queue/${QueueName}`;
    return `Created ${QueueName}.`;
  });
}

export function editQueue(QueueUrl, attributes, tags) {
  openDialog(`Edit ${QueueUrl}`, settingFields(attributes, tags), "Save", async (values) => {
    // A name may itself hold "=", so lines that are as they were are not parsed again.
    const lines = new Set(values.tags.split(/\r?\n/));
    const untouched = values.tags.replaceAll("\r", "") === tagLines(tags).replaceAll("\r", "");
    const kept = Object.keys(tags).filter((key) => untouched || lines.delete(`${key}=${tags[key]}`));
    const Tags = Object.fromEntries(untouched ? [] : parsePairs([...lines].join("\n")));
    const TagKeys = Object.keys(tags).filter((key) => !kept.includes(key) && !Object.hasOwn(Tags, key));
    const Attributes = await changedAttributes(values, attributes);
    if (Object.keys(Attributes).length) await call("SetQueueAttributes", { QueueUrl, Attributes });
    if (Object.keys(Tags).length) await call("TagQueue", { QueueUrl, Tags });
    if (TagKeys.length) await call("UntagQueue", { QueueUrl, TagKeys });
    return "Saved.";
  });
}

export function sendMessage(QueueUrl) {
  const fifo = isFifo(QueueUrl);
  const fields = [
    field("Body", "body", { rows: 7, required: true }),
    h("div", { class: "columns" },
      field("Group id", "group", { required: fifo, placeholder: !fifo && "none" }),
      fifo
        ? field("Deduplication id", "deduplication", { placeholder: "a random one" })
        : field("Delay, seconds", "delay", { type: "number", min: 0, max: 900, placeholder: "the queue's" })),
    field("Attributes", "attributes", { rows: 2 }, "One name=value on each line."),
  ];
  const randomId = crypto.getRandomValues(new Uint32Array(4)).join("-");
  openDialog(`Send to ${QueueUrl}`, fields, "Send", async (values) => {
    const attributes = parsePairs(values.attributes)
      .map(([name, StringValue]) => [name, { DataType: "String", StringValue }]);
    const sent = await call("SendMessage", {
      QueueUrl,
      MessageBody: values.body,
      MessageAttributes: Object.fromEntries(attributes),
      MessageGroupId: values.group.trim() || null,
      MessageDeduplicationId: fifo ? values.deduplication.trim() || randomId : null,
      DelaySeconds: values.delay ? Number(values.delay) : null,
    });
    return `Sent as ${sent.MessageId}.`;
  });
}

export function removeMessage(QueueUrl, { MessageId, Position, Attributes }) {
  const warning = h("p", {}, `Message ${MessageId} will be gone for good.`);
  openDialog("Delete this message?", warning, "Delete message", async () => {
    await call("QuorumQ.RemoveMessage", { QueueUrl, Position, MessageGroupId: Attributes.MessageGroupId });
    return "Deleted the message.";
  }, "danger");
}

function confirmByName(verb, name, warning, submit) {
  const content = [h("p", {}, warning), field("Type the queue's name to confirm", "name", { required: true })];
  openDialog(`${verb} ${name}?`, content, `${verb} queue`, (values) => {
    if (values.name.trim() !== name) throw new Error(`That is not “${name}”.`);
    return submit();
  }, "danger");
}

export function purgeQueue(QueueUrl, size) {
  confirmByName("Purge", QueueUrl, `All that it holds, now ${counted(size, "message")}, will be gone for good.`, async () => {
    await call("PurgeQueue", { QueueUrl });
    return `Purged ${QueueUrl}.`;
  });
}

export function deleteQueue(QueueUrl, size) {
  confirmByName("Delete", QueueUrl, `The queue and its ${counted(size, "message")} will be gone for good.`, async () => {
    await call("DeleteQueue", { QueueUrl });
    location.hash = "#/";
    return `Deleted ${QueueUrl}.`;
  });
}

export function redrive(SourceArn) {
  const fields = [
    h("p", {}, "Each message is sent anew, with a receive count of zero."),
    h("div", { class: "columns" },
      field("To the queue", "to", { placeholder: "where it came from" }),
      field("Messages a second", "rate", { type: "number", min: 1, max: 500, placeholder: "no limit" })),
  ];
  openDialog(`Redrive ${lastPart(SourceArn)}`, fields, "Start", async (values) => {
    await call("StartMessageMoveTask", {
      SourceArn,
      DestinationArn: values.to.trim() ? await arnOf(values.to.trim()) : null,
      MaxNumberOfMessagesPerSecond: values.rate ? Number(values.rate) : null,
    });
    return "The redrive has started.";
  });
}

export function cancelRedrive(TaskHandle) {
  openDialog("Stop the redrive?", h("p", {}, "What has been moved stays moved."), "Stop", async () => {
    await call("CancelMessageMoveTask", { TaskHandle });
    return "Stopped.";
  }, "danger");
}
