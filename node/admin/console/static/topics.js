// The list of topics.

import { address, setParameters } from "./address.js";
import { call, isFifo, lastPart } from "./api.js";
import { h } from "./dom.js";
import { button, empty, pager, reload, table } from "./parts.js";
import { mayOnSomeTopic } from "./session.js";
import { createTopic } from "./topic_forms.js";

const COLUMNS = [
  ["Topic", "name", (name) => h("a", { href: `#/topic/${name}` }, name)],
  ["Type", "figure", (name) => (isFifo(name) ? "FIFO" : "standard")],
];

export function topicsView() {
  const tokens = () => address().parameters.pages?.split(" ") ?? [];
  let answer;

  function turn(pages) {
    setParameters({ pages: pages.join(" ") });
    reload();
  }

  function list() {
    const names = answer.Topics.map((topic) => lastPart(topic.TopicArn));
    if (!names.length && !tokens().length) {
      return empty("No topics yet", "A topic copies each message to the queues that subscribe to it. A key sees only the topics that it has a right to.");
    }
    return [
      table(COLUMNS, names, (name) => name),
      (tokens().length > 0 || answer.NextToken) && pager(
        `Page ${tokens().length + 1}`,
        tokens().length > 0 && (() => turn(tokens().slice(0, -1))),
        answer.NextToken && (() => tokens().includes(answer.NextToken) || turn([...tokens(), answer.NextToken])),
      ),
    ];
  }

  return {
    title: "Topics",
    async load() {
      answer = await call("QuorumQTopics.ListTopics", { NextToken: tokens().at(-1) });
    },
    render: () => [
      h("div", { class: "heading" },
        h("h1", {}, "Topics"),
        h("div", { class: "tools" }, mayOnSomeTopic("manage") && button("Create topic", createTopic, { class: "primary" }))),
      answer && h("section", { class: "card flush" }, list()),
    ],
  };
}
