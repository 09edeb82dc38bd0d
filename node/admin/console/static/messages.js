// A queue's messages, a page at a time. Looking changes nothing.

import { address, setParameters } from "./address.js";
import { call } from "./api.js";
import { previews } from "./bodies.js";
import { closeDialogs } from "./dialog.js";
import { h } from "./dom.js";
import { messageRow, opening, peekAt } from "./message.js";
import { moveMessages, removeMessages } from "./message_forms.js";
import { button, empty, pager, problem, redraw, reload } from "./parts.js";
import { BODY_CHARACTERS_MAX, isNarrow, PAGE_SIZE, searchForm, startSearch } from "./search.js";
import { mayOnSomeQueue } from "./session.js";

const byPosition = (one, other) => (BigInt(one.Position) < BigInt(other.Position) ? -1 : 1);

export function messageList(queueName) {
  // By position. An open message stays on the page even once it has left the queue.
  const [opened, ticked] = [new Map(), new Set()];
  let terms, starts; // each page so far starts after one of these positions
  let checkedAt; // the queue's counts when what was found was last looked at
  let page, search; // both have `messages`, `next` and `failure`

  function begin() {
    const { pages, ...rest } = address().parameters;
    [terms, starts] = [rest, pages?.split(".") ?? []];
    const former = search;
    search = isNarrow(terms) ? startSearch(queueName, terms, starts.at(-1) ?? "0") : null;
    page = search ?? { messages: [], isLoading: true };
    opened.clear();
    ticked.clear();
    former?.stop();
  }

  function go(newTerms, newStarts, options) {
    setParameters({ ...newTerms, pages: newStarts.join(".") }, options);
    begin();
    redraw();
    reload();
  }

  function keep(present) {
    const positions = new Set(present.map((message) => message.Position));
    const gone = page.messages.filter(({ Position }) => opened.has(Position) && !positions.has(Position));
    page.messages = [...present, ...gone.map((message) => ({ ...message, State: "gone" }))].sort(byPosition);
    for (const position of ticked) if (!positions.has(position)) ticked.delete(position);
  }

  function onGone(messages) {
    const positions = new Set(messages.map((message) => message.Position));
    for (const position of positions) opened.delete(position);
    keep(page.messages.filter(({ Position, State }) => State !== "gone" && !positions.has(Position)));
    redraw();
  }

  // Searching again could take long, so only what was found is looked at, once the queue has changed.
  async function checkFound({ Visible, InFlight, Delayed, Left }) {
    const [checked, counts, states] = [search, [Visible, InFlight, Delayed, Left].join(), new Map()];
    // One is looked at in any case, which shows whether the key may still see them.
    for (const message of checked.messages.slice(0, counts === checkedAt ? 1 : Infinity)) {
      states.set(message.Position, (await peekAt(queueName, message, 1))?.State ?? "gone");
      if (search !== checked) return;
    }
    checkedAt = counts;
    const current = page.messages.map((message) => ({ ...message, State: states.get(message.Position) ?? message.State }));
    keep(current.filter((message) => message.State !== "gone"));
  }

  function forgetIfDenied(error) {
    if (error.status !== 403) throw error;
    if (page.messages.length) closeDialogs(); // one may show bodies too
    opened.clear();
    keep([]);
    page.failure = error;
  }

  const tools = (messages, suffix) => [
    mayOnSomeQueue("send") && button(`Redrive ${suffix}`, () => moveMessages(queueName, messages, onGone), { disabled: !messages.length }),
    button(`Delete ${suffix}`, () => removeMessages(queueName, messages, onGone), { class: "wary", disabled: !messages.length }),
  ];

  function tick(messages, isOn) {
    for (const { Position } of messages) isOn ? ticked.add(Position) : ticked.delete(Position);
    redraw();
  }

  function rows() {
    const present = page.messages.filter((message) => message.State !== "gone");
    const chosen = present.filter((message) => ticked.has(message.Position));
    const texts = previews(page.messages);
    return h("div", {},
      h("div", { class: "chosen" },
        h("label", { class: "tick" },
          h("input", {
            type: "checkbox",
            checked: chosen.length > 0 && chosen.length === present.length,
            onchange: (event) => tick(present, event.target.checked),
          }),
          h("span", {}, "All on this page")),
        h("div", { class: "tools" }, tools(chosen, `${chosen.length} ticked`))),
      page.messages.map((message, index) => messageRow(message, {
        preview: texts[index],
        opened: opened.get(message.Position),
        isTicked: ticked.has(message.Position),
        tools: tools([message], "message"),
        onTick: (isOn) => tick([message], isOn),
        onToggle(isOpen) {
          isOpen ? opened.set(message.Position, opening(queueName, message)) : opened.delete(message.Position);
          redraw();
        },
      })));
  }

  begin();
  return {
    leave: () => search?.stop(),
    isBeingRead: () => opened.size > 0,
    noteQueueIsGone: () => keep([]),
    async load(summary) {
      if (search) return checkFound(summary).catch(forgetIfDenied);
      const loaded = page;
      const request = { QueueUrl: queueName, After: starts.at(-1), MaxResults: PAGE_SIZE, MaxBodyCharacters: BODY_CHARACTERS_MAX };
      const answer = await call("QuorumQ.PeekMessages", request).catch((error) => error);
      if (page !== loaded) return;
      page.failure = answer instanceof Error && answer;
      if (answer.status === 403) forgetIfDenied(answer);
      if (page.failure) return;
      keep(answer.Messages);
      [page.next, page.isLoading] = [answer.Next, false];
      if (!page.messages.length && starts.length) go(terms, starts.slice(0, -1), { replace: true });
    },
    render(size) {
      const hasNext = page.next && (!search || search.found > 0);
      return h("section", { class: "card flush", "data-key": "messages" },
        h("h2", {}, "Messages", h("small", {}, "Oldest first. Looking is not receiving.")),
        searchForm(terms, (newTerms) => go(newTerms, [])),
        search?.progress(size),
        problem(page.failure),
        page.messages.length ? rows() : !search && !page.isLoading && !page.failure && empty("No messages", "Send one, and it shows here at once."),
        (starts.length > 0 || hasNext) && pager(
          `Page ${starts.length + 1}`,
          starts.length > 0 && (() => go(terms, starts.slice(0, -1))),
          hasNext && (() => go(terms, [...starts, page.next])),
        ));
    },
  };
}
