// One topic, and its subscriptions.

import { address, setParameters } from "./address.js";
import { call, isFifo } from "./api.js";
import { h } from "./dom.js";
import { badge, button, card, empty, facts, number, pager, queueLink, reload, table, tagsCard, tile } from "./parts.js";
import { may, mayOnSomeQueue, mayOnTopic, topicArn } from "./session.js";
import { deleteTopic, editSubscription, editTopic, unsubscribe } from "./topic_forms.js";

const PAGE_SIZE = 50;

function subscriptions(name, topic, offset) {
  const maySubscribe = (queue) => mayOnTopic("consume", name) && may("send", queue);
  const columns = [
    ["Queue", "name", (each) => [
      queueLink(each.Queue),
      each.IsQueueMissing && h("div", {}, badge("does not exist", "bad")),
      each.IsQueuePaused && h("div", {}, badge("paused", "warn")),
      each.DeadLetterQueue && h("small", {}, `undeliverable copies to ${each.DeadLetterQueue}`),
    ]],
    ["Gets", "text", ({ Attributes }) => [
      Attributes.FilterPolicy ? h("code", {}, Attributes.FilterPolicy) : "every message",
      Attributes.FilterPolicy && h("small", {}, Attributes.FilterPolicyScope ? "matched against the body" : "matched against the attributes"),
      h("small", {}, Attributes.RawMessageDelivery ? "raw" : "in an envelope"),
    ]],
    ["Actions", "figure", (each) => h("div", { class: "buttons" },
      maySubscribe(each.Queue) && button("Edit", () => editSubscription(name, each), { "aria-label": `Edit the subscription of ${each.Queue}` }),
      (maySubscribe(each.Queue) || mayOnTopic("manage", name)) &&
        button("Remove", () => unsubscribe(each), { class: "wary", "aria-label": `Remove the subscription of ${each.Queue}` }))],
  ];
  const turnTo = (start) => () => (setParameters({ offset: Math.max(start, 0) }), reload());
  const [total, end] = [topic.SubscriptionCount, offset + topic.Subscriptions.length];
  return h("section", { class: "card flush" },
    h("h2", {}, "Subscriptions"),
    total ? table(columns, topic.Subscriptions, (each) => each.Queue) : empty("No subscriptions", "What is published now reaches no queue."),
    (offset > 0 || end < total) && pager(`${number(offset + 1)} to ${number(end)} of ${number(total)}`,
      offset > 0 && turnTo(offset - PAGE_SIZE), end < total && turnTo(end)));
}

export function topicView(name) {
  const offset = () => Number(address().parameters.offset) || 0;
  let topic, missing;

  function body() {
    const { Attributes, Tags, Totals } = topic;
    return [
      h("div", { class: "heading" },
        h("h1", {}, name),
        badge(isFifo(name) ? "FIFO" : "standard"),
        h("div", { class: "tools" },
          mayOnTopic("consume", name) && mayOnSomeQueue("send") && button("Subscribe a queue", () => editSubscription(name), { class: "primary" }),
          mayOnTopic("manage", name) && button("Edit", () => editTopic(name, Attributes, Tags)),
          mayOnTopic("manage", name) && button("Delete", () => deleteTopic(name, topic.SubscriptionCount), { class: "wary" }))),
      h("div", { class: "tiles even" },
        tile("Published", number(Totals.Published)),
        tile("Copies delivered", number(Totals.Delivered)),
        tile("Copies dead-lettered", number(Totals.DeadLettered)),
        tile("Copies lost", number(Totals.Undeliverable))),
      h("div", { class: "cards" },
        card("Settings", facts([["ARN", topicArn(name)], ...Object.entries(Attributes)])),
        tagsCard(Tags)),
      subscriptions(name, topic, offset()),
    ];
  }

  return {
    title: name,
    async load() {
      try {
        topic = await call("QuorumQTopics.DescribeTopic", { TopicArn: topicArn(name), Offset: offset() });
        missing = false;
      } catch (error) {
        missing = error.code === "NotFound";
        if (!missing) throw error;
      }
    },
    render: () => missing
      ? h("section", { class: "card" }, empty(`There is no topic named ${name}`, h("a", { href: "#/topics" }, "See all topics"), "."))
      : topic ? body() : h("div", { class: "heading" }, h("h1", {}, name)),
  };
}
