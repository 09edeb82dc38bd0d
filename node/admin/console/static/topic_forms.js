// The forms that change a topic or a subscription.

import { isFifo } from "./api.js";
import { linkAsText } from "./dead_letters.js";
import { changesSince, choice, confirmByName, field, openDialog, tagsField, tagsIn, tick } from "./dialog.js";
import { h } from "./dom.js";
import { counted } from "./parts.js";
import { missingQueue } from "./queue_forms.js";
import { queueArn, topicArn } from "./session.js";

const SCOPES = { MessageAttributes: "the attributes", MessageBody: "the body" };

const topicFields = (attributes, tags, mayBeFifo) => [
  field("Display name", "display", { value: attributes.DisplayName }),
  mayBeFifo && tick("On a FIFO topic, take a repeated body for a duplicate", "byContent", Boolean(attributes.ContentBasedDeduplication)),
  tagsField(tags),
];

const settingsIn = (values) => ({
  DisplayName: values.display,
  ContentBasedDeduplication: values.byContent ? "true" : "",
});

export function createTopic() {
  const name = field("Name", "name", { required: true }, "End it with .fifo for a FIFO topic.");
  openDialog("Create a topic", [name, topicFields({}, {}, true)], "Create", async (values, { change }) => {
    const Name = values.name.trim();
    await change("QuorumQTopics.SaveTopic", { Name, IsNew: true, Attributes: settingsIn(values), Tags: tagsIn(values.tags, {}) });
    location.hash = `#/topic/${Name}`;
    return `Created ${Name}.`;
  });
}

export function editTopic(Name, attributes, tags) {
  const before = settingsIn({ display: attributes.DisplayName ?? "", byContent: attributes.ContentBasedDeduplication });
  const [changedSettings, changedTags] = [changesSince(before, ""), changesSince(tags, null)];
  openDialog(`Edit ${Name}`, topicFields(attributes, tags, isFifo(Name)), "Save", async (values, { change }) => {
    const Tags = changedTags(tagsIn(values.tags, tags));
    await change("QuorumQTopics.SaveTopic", { Name, Attributes: changedSettings(settingsIn(values)), Tags });
    return "Saved.";
  });
}

export function deleteTopic(name, subscriptionCount) {
  const warning = `The topic and its ${counted(subscriptionCount, "subscription")} will be gone, and publishing to it will fail. The queues keep what they have.`;
  confirmByName("Delete", "topic", name, [warning], async ({ change }) => {
    await change("QuorumQTopics.DeleteTopic", { TopicArn: topicArn(name) });
    location.hash = "#/topics";
    return `Deleted ${name}.`;
  });
}

const subscriptionIn = ({ raw, filter, scope, dead }) => ({
  RawMessageDelivery: String(Boolean(raw)),
  FilterPolicy: filter.trim(),
  FilterPolicyScope: scope,
  RedrivePolicy: dead.trim() && linkAsText({ queue: dead.trim() }),
});

// Without `existing`, it makes a new one.
export function editSubscription(topic, existing) {
  const attributes = existing?.Attributes ?? {};
  const before = {
    raw: attributes.RawMessageDelivery,
    filter: attributes.FilterPolicy ?? "",
    scope: attributes.FilterPolicyScope ?? "MessageAttributes",
    dead: existing?.DeadLetterQueue ?? "",
  };
  const fields = [
    !existing && field("Queue", "queue", { required: true }),
    tick("Deliver the message itself, without an envelope", "raw", Boolean(before.raw)),
    field("Filter", "filter", { rows: 4, value: before.filter, placeholder: '{"kind": ["order"]}' }, "A filter policy in JSON. Without one, it gets every message."),
    h("div", { class: "columns" },
      choice("Match the filter against", "scope", SCOPES, before.scope),
      field("Dead-letter queue", "dead", { value: before.dead, placeholder: "none" })),
  ];
  const changed = changesSince(subscriptionIn(before), "");
  const title = existing ? `Edit the subscription of ${existing.Queue}` : `Subscribe to ${topic}`;
  openDialog(title, fields, existing ? "Save" : "Subscribe", async (values, { change, warn, warnOfDangers }) => {
    const queue = existing?.Queue ?? values.queue.trim();
    const wanted = subscriptionIn(values);
    const dead = values.dead.trim();
    const request = { TopicArn: topicArn(topic), Endpoint: queueArn(queue), Attributes: changed(wanted) };
    // This comes first, as it refuses a name that no queue could have.
    await warnOfDangers("QuorumQTopics.PreviewSubscription", request);
    const missing = (await missingQueue("Queue", queue)) ?? (dead && (await missingQueue("Dead-letter queue", dead)));
    if (missing) warn(`${missing} Copies for a queue that does not exist are lost.`);
    await change("QuorumQTopics.SaveSubscription", { ...request, IsNew: !existing });
    return existing ? "Saved." : `Subscribed ${queue}.`;
  });
}

export function unsubscribe({ SubscriptionArn, Queue }) {
  const warning = h("p", {}, `${Queue} keeps what it has, and gets nothing that is published from now on.`);
  openDialog("Remove this subscription?", warning, "Remove", async (_, { change }) => {
    await change("QuorumQTopics.Unsubscribe", { SubscriptionArn });
    return "Removed the subscription.";
  }, "danger");
}
