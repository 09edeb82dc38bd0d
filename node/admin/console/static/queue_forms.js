// The forms that change a queue as a whole.

import { call, isFifo, lastPart } from "./api.js";
import { changesSince, confirmByName, field, openDialog, tagsField, tagsIn, tick } from "./dialog.js";
import { h } from "./dom.js";
import { counted } from "./parts.js";
import { isAdministrator, queueArn } from "./session.js";

// By attribute: the label, the lowest and highest value, and the default.
const NUMBERS = {
  VisibilityTimeout: ["Visibility timeout, seconds", 0, 43200, "30"],
  MessageRetentionPeriod: ["Retention, seconds", 60, 1209600, "345600"],
  DelaySeconds: ["Delay, seconds", 0, 900, "0"],
  ReceiveMessageWaitTimeSeconds: ["Long poll, seconds", 0, 20, "0"],
  MaximumMessageSize: ["Largest message, bytes", 1024, 1048576, "1048576"],
};
const RECEIVES_BY_DEFAULT = 5;

export const sizeOf = (summary) => summary.Visible + summary.InFlight + summary.Delayed;

export function redriveOf(attributes) {
  const policy = JSON.parse(attributes.RedrivePolicy ?? "null");
  return policy && { queue: lastPart(policy.deadLetterTargetArn), count: policy.maxReceiveCount };
}

export function checkedName(text, label, lengthMax = 80) {
  const name = text.trim();
  if (!/^[\w-]+(\.fifo)?$/.test(name) || name.length > lengthMax) {
    throw new Error(`${label}: use up to ${lengthMax} letters, digits, hyphens and underscores, and perhaps .fifo at the end.`);
  }
  return name;
}

// What to say if the queue in this field is not there.
export async function missingQueue(label, QueueName) {
  if ((await call("QuorumQ.DescribeQueues", { QueueName })).Total) return null;
  return `${label}: there is no queue named ${QueueName}${isAdministrator() ? "" : " that this key can see"}.`;
}

const redrivePolicy = (queue, count) =>
  JSON.stringify({ deadLetterTargetArn: queueArn(queue), maxReceiveCount: Number(count) });

function settingFields(attributes, tags) {
  const redrive = redriveOf(attributes);
  return [
    h("div", { class: "columns" },
      Object.entries(NUMBERS).map(([name, [label, min, max, usual]]) =>
        field(label, name, { type: "number", min, max, required: true, value: attributes[name] ?? usual }))),
    h("div", { class: "columns" },
      field("Dead-letter queue", "dead", { value: redrive?.queue, placeholder: "none" }),
      field("After this many receives", "count", { type: "number", min: 1, max: 1000, placeholder: RECEIVES_BY_DEFAULT, value: redrive?.count })),
    tick("Create that queue too, under that name or else as NAME-dead", "createsDead"),
    tagsField(tags),
  ];
}

// The count of a link that is being removed may stay in its field.
function settingsIn(values, name, countBefore) {
  const settings = Object.fromEntries(Object.keys(NUMBERS).map((each) => [each, String(Number(values[each]))]));
  const dead = values.dead.trim() || (values.createsDead ? name.replace(/(\.fifo)?$/, "-dead$1") : "");
  if (dead.length > 80 && !values.dead.trim()) throw new Error("Dead-letter queue: NAME-dead would be over 80 characters, so give a name.");
  if (dead && isFifo(dead) !== isFifo(name)) throw new Error("Dead-letter queue: either both names end in .fifo, or neither.");
  if (!dead && values.count && Number(values.count) !== countBefore) {
    throw new Error("After this many receives: name a dead-letter queue too. Without one, a failing message comes back until it expires.");
  }
  if (dead) settings.RedrivePolicy = redrivePolicy(checkedName(dead, "Dead-letter queue"), values.count || RECEIVES_BY_DEFAULT);
  return settings;
}

export function createQueue() {
  const name = field("Name", "name", { required: true, maxlength: 80 }, "End it with .fifo for a FIFO queue.");
  openDialog("Create a queue", [name, settingFields({}, {})], "Create", async (values, { change }) => {
    const QueueName = checkedName(values.name, "Name");
    await change("QuorumQ.SaveQueue", {
      QueueName,
      IsNew: true,
      Attributes: { ...settingsIn(values, QueueName), ...(isFifo(QueueName) && { FifoQueue: "true" }) },
      Tags: tagsIn(values.tags, {}),
      CreatesDeadLetterQueue: Boolean(values.createsDead),
    });
    location.hash = `#/queue/${QueueName}`;
    return `Created ${QueueName}${values.createsDead ? " and its dead-letter queue" : ""}.`;
  });
}

export function editQueue(QueueName, attributes, tags) {
  const before = Object.fromEntries(Object.keys(NUMBERS).map((name) => [name, attributes[name]]));
  const redrive = redriveOf(attributes);
  if (redrive) before.RedrivePolicy = redrivePolicy(redrive.queue, redrive.count);
  const [changedSettings, changedTags] = [changesSince(before, ""), changesSince(tags, null)];
  openDialog(`Edit ${QueueName}`, settingFields(attributes, tags), "Save", async (values, { change, warnOfDangers }) => {
    const [settings, wantedTags] = [settingsIn(values, QueueName, redrive?.count), tagsIn(values.tags, tags)];
    const Attributes = { ...changedSettings(settings), ...(values.createsDead && { RedrivePolicy: settings.RedrivePolicy }) };
    await warnOfDangers("QuorumQ.PreviewQueue", { QueueName, Attributes });
    await change("QuorumQ.SaveQueue", {
      QueueName,
      Attributes,
      Tags: changedTags(wantedTags),
      CreatesDeadLetterQueue: Boolean(values.createsDead),
    });
    return "Saved.";
  });
}

export function purgeQueue(QueueUrl, summary) {
  const warning = `All that it holds, now ${counted(sizeOf(summary), "message")}, will be gone for good.`;
  confirmByName("Purge", "queue", QueueUrl, [warning], async ({ change }) => {
    await change("PurgeQueue", { QueueUrl });
    return `Purged ${QueueUrl}.`;
  });
}

export function deleteQueue(QueueUrl, summary, sources) {
  const warnings = [
    `The queue and its ${counted(sizeOf(summary), "message")} will be gone for good.`,
    summary.DeadLetterSources > 0 &&
      `It is the dead-letter queue of ${counted(summary.DeadLetterSources, "queue")}${sources.length ? ` (${sources.join(", ")})` : ""}. ` +
      "Without it, their failing messages come back until they expire.",
    summary.Topics > 0 && `Subscriptions to ${counted(summary.Topics, "topic")} deliver here. Their copies will have nowhere to go.`,
  ];
  confirmByName("Delete", "queue", QueueUrl, warnings, async ({ change }) => {
    await change("DeleteQueue", { QueueUrl });
    location.hash = "#/";
    return `Deleted ${QueueUrl}.`;
  });
}
