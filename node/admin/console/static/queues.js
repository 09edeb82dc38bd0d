// The list of queues.

import { address, setParameters } from "./address.js";
import { call } from "./api.js";
import { chart, latest, record } from "./charts.js";
import { stateBadges } from "./controls.js";
import { h } from "./dom.js";
import { badge, button, bytes, counted, duration, empty, number, pager, queueLink, reload, table } from "./parts.js";
import { createQueue } from "./queue_forms.js";
import { mayOnSomeQueue } from "./session.js";

const PAGE_SIZE = 50;
const ORDERS = { name: "By name", visible: "Most visible first", bytes: "Most bytes first", age: "Oldest message first" };

// A slow trickle must not read as none.
const rate = (value) => number(value < 10 ? Math.ceil(value * 10) / 10 : Math.round(value));

export const rates = (name) => [
  h("span", { class: "arrived" }, rate(latest(name).arrived)),
  " / ",
  h("span", { class: "left" }, rate(latest(name).left)),
];

const count = (value) => h("span", { class: !value && "dim" }, number(value));
const COLUMNS = [
  ["Queue", "name", (queue) => [
    queueLink(queue.Name),
    h("div", { class: "states" }, stateBadges(queue)),
    queue.DeadLetterQueue && h("small", {}, `dead letters to ${queue.DeadLetterQueue}`,
      queue.IsDeadLetterQueueMissing && ", which does not exist"),
  ]],
  ["Visible", "figure", (queue) => count(queue.Visible)],
  ["In flight", "figure", (queue) => count(queue.InFlight)],
  ["Delayed", "figure wide", (queue) => count(queue.Delayed)],
  ["Bytes", "figure wide", (queue) => h("span", { class: !queue.Bytes && "dim" }, bytes(queue.Bytes))],
  ["Oldest", "figure", (queue) => duration(queue.OldestAgeSeconds)],
  ["Depth", "wide", (queue) => chart(queue.Name, ["depth"])],
  ["Rates", "wide", (queue) => chart(queue.Name, ["arrived", "left"])],
  ["In / out a second", "figure wide", (queue) => rates(queue.Name)],
];

export function queuesView() {
  const { search = "", sort = "name", offset } = address().parameters;
  const choice = { Search: search, Sort: sort, Offset: Number(offset) || 0 };
  let answer;

  function choose(changes) {
    Object.assign(choice, { Offset: 0 }, changes);
    const parameters = { search: choice.Search, sort: choice.Sort !== "name" && choice.Sort, offset: choice.Offset };
    setParameters(parameters, { replace: true });
    reload();
  }

  function list() {
    const { Queues, Total } = answer;
    if (!Total && choice.Search.trim()) {
      return empty("No queue has that in its name", "Try a shorter part of the name.");
    }
    if (!Total) {
      return empty("No queues yet", "Create one here, or point an SQS client at ",
        h("code", {}, location.origin), ". A key sees only the queues that it has a right to.");
    }
    const [start, end] = [choice.Offset, choice.Offset + Queues.length];
    return [
      table(COLUMNS, Queues, (queue) => queue.Name),
      Total > PAGE_SIZE && pager(
        `${number(start + 1)} to ${number(end)} of ${number(Total)}`,
        start > 0 && (() => choose({ Offset: Math.max(start - PAGE_SIZE, 0) })),
        end < Total && (() => choose({ Offset: end })),
      ),
    ];
  }

  return {
    title: "Queues",
    async load() {
      answer = await call("QuorumQ.DescribeQueues", { ...choice, MaxResults: PAGE_SIZE });
      if (choice.Offset && !answer.Queues.length) choose({});
      answer.Queues.forEach(record);
    },
    render: () => [
      h("div", { class: "heading" },
        h("h1", {}, "Queues"),
        h("span", { class: "dim" },
          answer && [counted(answer.Total, "queue"), " ", !answer.Current && badge("may be out of date", "warn")]),
        h("div", { class: "tools" },
          h("input", {
            type: "search",
            placeholder: "Search",
            "aria-label": "Search queues",
            value: choice.Search,
            oninput: (event) => choose({ Search: event.target.value }),
          }),
          h("select", { "aria-label": "Order", onchange: (event) => choose({ Sort: event.target.value }) },
            Object.entries(ORDERS).map(([value, label]) =>
              h("option", { value, selected: value === choice.Sort }, label))),
          mayOnSomeQueue("manage") && button("Create queue", createQueue, { class: "primary" }))),
      answer && h("section", { class: "card flush" }, list()),
    ],
  };
}
