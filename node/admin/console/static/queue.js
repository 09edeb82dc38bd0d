// One queue.

import { address } from "./address.js";
import { call, Failure, lastPart, unlessDenied } from "./api.js";
import { chart, record } from "./charts.js";
import { controlFacts, pauseQueue, resumeQueue, stateBadges } from "./controls.js";
import { linkIn } from "./dead_letters.js";
import { h } from "./dom.js";
import { cancelRedrive, redrive, redriveFound, redriveTheOthers, sendMessage } from "./message_forms.js";
import { messageList } from "./messages.js";
import { badge, button, bytes, card, duration, empty, facts, number, queueLink, tagsCard, tile, time } from "./parts.js";
import { deleteQueue, editQueue, purgeQueue, sizeOf } from "./queue_forms.js";
import { rates } from "./queues.js";
import { isNarrow } from "./search.js";
import { may, mayOnSomeQueue, queueArn } from "./session.js";
import { REDRIVE_FAILURES } from "./wording.js";

const TASK_TONES = { RUNNING: "info", COMPLETED: "good", FAILED: "bad", CANCELLED: "warn" };

const mayMove = (name) => may("consume", name) && mayOnSomeQueue("send");

function settings(attributes) {
  const seconds = (name) => duration(Number(attributes[name]));
  const optional = ["ContentBasedDeduplication", "DeduplicationScope", "RedriveAllowPolicy", "Policy"];
  return facts([
    ["Visibility timeout", seconds("VisibilityTimeout")],
    ["Retention", seconds("MessageRetentionPeriod")],
    ["Delay", seconds("DelaySeconds")],
    ...(attributes.MaximumDelaySeconds ? [["Longest delay", seconds("MaximumDelaySeconds")]] : []),
    ["Long poll", seconds("ReceiveMessageWaitTimeSeconds")],
    ["Largest message", `${number(attributes.MaximumMessageSize)} bytes`],
    ...controlFacts(attributes),
    ["Created", time(attributes.CreatedTimestamp * 1000)],
    ...optional.filter((name) => attributes[name]).map((name) => [name, attributes[name]]),
  ]);
}

function progress({ summary, task }) {
  const [moved, total] = [task.ApproximateNumberOfMessagesMoved, task.ApproximateNumberOfMessagesToMove];
  const [name, size] = [summary.Name, sizeOf(summary)];
  return h("div", { class: "task" },
    h("p", {},
      badge(`redrive ${task.Status.toLowerCase()}`, TASK_TONES[task.Status]),
      ` ${number(moved)} of ${number(total)} moved `,
      task.TaskHandle && may("manage", name) && button("Stop", () => cancelRedrive(task.TaskHandle))),
    h("progress", { value: moved, max: total || 1, "aria-label": "Redrive" }),
    task.FailureReason && h("p", { class: "problem" }, `It stopped at ${REDRIVE_FAILURES[task.FailureReason]}.`),
    task.FailureReason && !task.DestinationArn && size > 0 && mayMove(name) &&
      button("Redrive the others", () => redriveTheOthers(name, size)));
}

function destination({ summary, attributes }) {
  const target = linkIn(attributes);
  if (!target) {
    return !summary.DeadLetterSources && h("p", { class: "dim" }, "It has no dead-letter queue, so a failing message comes back until it expires.");
  }
  if (summary.IsDeadLetterQueueMissing || target.queue === summary.Name) {
    const fault = summary.IsDeadLetterQueueMissing ? "does not exist" : "is this queue itself";
    return h("p", { class: "problem" }, `Its dead-letter queue, ${target.queue}, ${fault}. So a failing message comes back until it expires.`);
  }
  return h("p", {}, "After ", number(target.count), " receives, a message moves to ", queueLink(target.queue), ".");
}

function deadLetters(queue) {
  const { summary, sources, task } = queue;
  const unnamed = summary.DeadLetterSources - sources.length;
  return [
    destination(queue),
    summary.DeadLetterSources > 0 && h("p", {}, "Holds the dead letters of ",
      sources.map((name, index) => [index > 0 && ", ", queueLink(name)]),
      unnamed > 0 && `${sources.length ? " and " : ""}${number(unnamed)} other ${unnamed === 1 ? "queue" : "queues"}`, "."),
    task && progress(queue),
  ];
}

async function fetchQueue(QueueUrl) {
  const attributes = await call("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] });
  const described = await call("QuorumQ.DescribeQueues", { QueueName: QueueUrl });
  if (!described.Total) throw new Failure("The queue is being deleted, or its policy hides it.");
  const tags = await call("ListQueueTags", { QueueUrl });
  const sources = await unlessDenied(call("ListDeadLetterSourceQueues", { QueueUrl, MaxResults: 20 }));
  const tasks = await unlessDenied(call("ListMessageMoveTasks", { SourceArn: queueArn(QueueUrl) }));
  return {
    summary: described.Queues[0],
    attributes: attributes.Attributes,
    tags: tags.Tags ?? {},
    sources: sources?.queueUrls.map(lastPart) ?? [],
    task: tasks?.Results?.[0],
  };
}

function redriveButton({ Name, Visible }) {
  const terms = address().parameters;
  if (isNarrow(terms)) return button("Redrive all found", () => redriveFound(Name, terms));
  return may("manage", Name) && button("Redrive all", () => redrive(Name, Visible));
}

function overview(name, queue) {
  const { summary, attributes, tags, sources } = queue;
  const manages = may("manage", name);
  return h("div", {},
    h("div", { class: "heading" },
      h("h1", {}, name),
      badge(attributes.FifoQueue ? "FIFO" : "standard"),
      stateBadges(summary),
      h("div", { class: "tools" },
        may("send", name) && button("Send message", () => sendMessage(name), { class: "primary" }),
        summary.DeadLetterSources > 0 && mayMove(name) && redriveButton(summary),
        manages && (summary.PausedAt ? button("Resume", () => resumeQueue(name, summary)) : button("Pause", () => pauseQueue(name))),
        manages && button("Edit", () => editQueue(name, attributes, tags)),
        manages && button("Purge", () => purgeQueue(name, summary), { class: "wary" }),
        manages && button("Delete", () => deleteQueue(name, summary, sources), { class: "wary" }))),
    h("div", { class: "tiles" },
      tile("Visible", number(summary.Visible)),
      tile("In flight", number(summary.InFlight)),
      tile("Delayed", number(summary.Delayed), summary.BackingOff > 0 && h("small", {}, `${number(summary.BackingOff)} backing off`)),
      tile("Bytes", bytes(summary.Bytes)),
      tile("Oldest", duration(summary.OldestAgeSeconds)),
      tile("Depth", number(sizeOf(summary)), chart(name, ["depth"], "large")),
      tile("In / out a second", rates(name), chart(name, ["arrived", "left"], "large"))),
    h("div", { class: "cards" },
      card("Settings", settings(attributes)), card("Dead letters", deadLetters(queue)), tagsCard(tags)));
}

export function queueView(name) {
  let messages, queue, missing;
  const list = () => (may("consume", name) ? (messages ??= messageList(name)) : null);

  return {
    title: name,
    leave: () => messages?.leave(),
    async load() {
      try {
        queue = await fetchQueue(name);
        missing = false;
        record(queue.summary);
        await list()?.load(queue.summary);
      } catch (error) {
        missing = String(error.code).endsWith("NonExistentQueue");
        if (!missing) throw error;
        messages?.noteQueueIsGone();
      }
    },
    render() {
      if (missing) {
        const advice = ["It may have been deleted. ", h("a", { href: "#/" }, "See all queues"), "."];
        return [h("section", { class: "card" }, empty(`There is no queue named ${name}`, advice)), messages?.isBeingRead() && messages.render(0)];
      }
      if (!queue) return h("div", { class: "heading" }, h("h1", {}, name));
      return [
        overview(name, queue),
        list()?.render(sizeOf(queue.summary)) ?? h("p", { class: "dim" }, "Seeing its messages takes the right to consume."),
      ];
    },
  };
}
