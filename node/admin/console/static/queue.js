// One queue.

import * as actions from "./actions.js";
import { call, Failure, lastPart } from "./api.js";
import { chart, record } from "./charts.js";
import { h } from "./dom.js";
import { messageList } from "./messages.js";
import { badge, button, card, duration, empty, facts, number, queueLink, time } from "./parts.js";
import { rates } from "./queues.js";

const TASK_TONES = { RUNNING: "info", COMPLETED: "good", FAILED: "bad", CANCELLED: "warn" };

const tile = (label, value, picture) =>
  h("div", { class: `card tile ${picture ? "charted" : ""}` },
    h("span", {}, label), h("strong", {}, value), picture);

function settings(attributes) {
  const seconds = (name) => duration(Number(attributes[name]));
  const optional = ["ContentBasedDeduplication", "DeduplicationScope", "RedriveAllowPolicy", "Policy"];
  return facts([
    ["Visibility timeout", seconds("VisibilityTimeout")],
    ["Retention", seconds("MessageRetentionPeriod")],
    ["Delay", seconds("DelaySeconds")],
    ["Long poll", seconds("ReceiveMessageWaitTimeSeconds")],
    ["Largest message", `${number(attributes.MaximumMessageSize)} bytes`],
    ["Created", time(attributes.CreatedTimestamp * 1000)],
    ...optional.filter((name) => attributes[name]).map((name) => [name, attributes[name]]),
  ]);
}

function progress(task) {
  const [moved, total] = [task.ApproximateNumberOfMessagesMoved, task.ApproximateNumberOfMessagesToMove];
  return h("div", { class: "task" },
    h("p", {},
      badge(`redrive ${task.Status.toLowerCase()}`, TASK_TONES[task.Status]),
      ` ${number(moved)} of ${number(total)} moved `,
      task.TaskHandle && button("Stop", () => actions.cancelRedrive(task.TaskHandle))),
    h("progress", { value: moved, max: total || 1, "aria-label": "Redrive" }),
    task.FailureReason && h("p", { class: "problem" },
      `It stopped with ${task.FailureReason}. The rest are still here; redrive them to a queue that you name.`));
}

function deadLetters({ attributes, sources, task }) {
  const target = actions.redriveOf(attributes);
  return [
    h("p", {}, target
      ? ["After ", number(target.count), " receives, a message moves to ", queueLink(target.queue), "."]
      : !sources.length && h("span", { class: "dim" }, "A message that keeps failing comes back for ever. Choose Edit to give it somewhere to go.")),
    sources.length > 0 && h("p", {}, "Holds the dead letters of ",
      sources.map((name, index) => [index > 0 && ", ", queueLink(name)]), "."),
    task && progress(task),
  ];
}

async function fetchQueue(QueueUrl) {
  const [described, attributes, tags, sources] = await Promise.all([
    call("QuorumQ.DescribeQueues", { QueueName: QueueUrl }),
    call("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] }),
    call("ListQueueTags", { QueueUrl }),
    call("ListDeadLetterSourceQueues", { QueueUrl, MaxResults: 20 }),
  ]);
  const tasks = await call("ListMessageMoveTasks", { SourceArn: attributes.Attributes.QueueArn });
  if (!described.Total) throw new Failure("The queue is being deleted, or its policy hides it.");
  return {
    summary: described.Queues[0],
    attributes: attributes.Attributes,
    tags: tags.Tags ?? {},
    sources: sources.queueUrls.map(lastPart),
    task: tasks.Results?.[0],
  };
}

export function queueView(name, refresh) {
  const messages = messageList(name, refresh);
  let queue, missing;

  function body() {
    const { summary, attributes, tags, sources } = queue;
    const size = summary.Visible + summary.InFlight + summary.Delayed;
    return [
      h("div", { class: "heading" },
        h("h1", {}, name),
        badge(attributes.FifoQueue ? "FIFO" : "standard"),
        h("div", { class: "tools" },
          button("Send message", () => actions.sendMessage(name), { class: "primary" }),
          sources.length > 0 && button("Redrive", () => actions.redrive(attributes.QueueArn)),
          button("Edit", () => actions.editQueue(name, attributes, tags)),
          button("Purge", () => actions.purgeQueue(name, size), { class: "wary" }),
          button("Delete", () => actions.deleteQueue(name, size), { class: "wary" }))),
      h("div", { class: "tiles" },
        tile("Visible", number(summary.Visible)),
        tile("In flight", number(summary.InFlight)),
        tile("Delayed", number(summary.Delayed)),
        tile("Oldest", duration(summary.OldestAgeSeconds)),
        tile("Depth", number(size), chart(name, ["depth"], "large")),
        tile("In / out a second", rates(name), chart(name, ["sent", "deleted"], "large"))),
      h("div", { class: "cards" },
        card("Settings", settings(attributes)),
        card("Dead letters", deadLetters(queue)),
        card("Tags", Object.keys(tags).length
          ? facts(Object.entries(tags))
          : h("p", { class: "dim" }, "None. Choose Edit to add some."))),
      messages.render(),
    ];
  }

  return {
    title: name,
    async load() {
      try {
        [queue] = await Promise.all([fetchQueue(name), messages.load()]);
        missing = false;
        record(queue.summary);
      } catch (error) {
        missing = String(error.code).endsWith("NonExistentQueue");
        if (!missing) throw error;
      }
    },
    render: () => missing
      ? h("section", { class: "card" }, empty(`There is no queue named ${name}`,
          "It may have been deleted. ", h("a", { href: "#/" }, "See all queues"), "."))
      : queue ? body() : h("div", { class: "heading" }, h("h1", {}, name)),
  };
}
