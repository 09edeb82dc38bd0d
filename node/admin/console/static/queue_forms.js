// The forms that change a queue as a whole.

import { call, isFifo } from "./api.js";
import { controlFields, controlsIn } from "./controls.js";
import { linkAsText, linkIn } from "./dead_letters.js";
import { changesSince, confirmByName, field, openDialog, tagsField, tagsIn, tick, WHOLE_NUMBER } from "./dialog.js";
import { h } from "./dom.js";
import { counted } from "./parts.js";
import { isAdministrator, session } from "./session.js";

// The node says what each is by default.
const NUMBERS = {
  VisibilityTimeout: "Visibility timeout, seconds",
  MessageRetentionPeriod: "Retention, seconds",
  DelaySeconds: "Delay, seconds",
  ReceiveMessageWaitTimeSeconds: "Long poll, seconds",
  MaximumMessageSize: "Largest message, bytes",
};

export const sizeOf = (summary) => summary.Visible + summary.InFlight + summary.Delayed;

// What to say if the queue in this field is not there.
export async function missingQueue(label, QueueName) {
  if ((await call("QuorumQ.DescribeQueues", { QueueName })).Total) return null;
  return `${label}: there is no queue named ${QueueName}${isAdministrator() ? "" : " that this key can see"}.`;
}

function settingFields(attributes, tags) {
  const link = linkIn(attributes);
  return [
    h("div", { class: "columns" },
      Object.entries(NUMBERS).map(([name, label]) =>
        field(label, name, { ...WHOLE_NUMBER, required: true, value: attributes[name] ?? session.defaults[name] }))),
    h("div", { class: "columns" },
      field("Dead-letter queue", "dead", { value: link?.queue, placeholder: "none" }),
      field("After this many receives", "count", { ...WHOLE_NUMBER, placeholder: session.defaults.maxReceiveCount, value: link?.count })),
    tick("Create that queue too, under that name or else as NAME-dead", "createsDead"),
    controlFields(attributes),
    tagsField(tags),
  ];
}

// The count of a link that is being removed may stay in its field.
function settingsIn(values, name, countBefore) {
  const settings = Object.fromEntries(Object.keys(NUMBERS).map((each) => [each, String(Number(values[each]))]));
  const dead = values.dead.trim() || (values.createsDead ? name.replace(/(\.fifo)?$/, "-dead$1") : "");
  if (!dead && values.count && Number(values.count) !== countBefore) {
    throw new Error("After this many receives: name a dead-letter queue too. Without one, a failing message comes back until it expires.");
  }
  if (dead) settings.RedrivePolicy = linkAsText({ queue: dead, count: Number(values.count || session.defaults.maxReceiveCount) });
  return { ...settings, ...controlsIn(values) };
}

export function createQueue() {
  const name = field("Name", "name", { required: true }, "End it with .fifo for a FIFO queue.");
  openDialog("Create a queue", [name, settingFields({}, {})], "Create", async (values, { change }) => {
    const QueueName = values.name.trim();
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
  const before = { ...Object.fromEntries(Object.keys(NUMBERS).map((name) => [name, attributes[name]])), ...controlsIn(attributes) };
  const link = linkIn(attributes);
  if (link) before.RedrivePolicy = linkAsText(link);
  const [changedSettings, changedTags] = [changesSince(before, ""), changesSince(tags, null)];
  openDialog(`Edit ${QueueName}`, settingFields(attributes, tags), "Save", async (values, { change, warnOfDangers }) => {
    const [settings, wantedTags] = [settingsIn(values, QueueName, link?.count), tagsIn(values.tags, tags)];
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
