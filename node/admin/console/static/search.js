// A search of one queue: its form, and the calls that fill one page with what it finds.

import { call, lastPart } from "./api.js";
import { choice, field } from "./dialog.js";
import { h } from "./dom.js";
import { button, counted, number, redraw, time } from "./parts.js";
import { missingQueue } from "./queue_forms.js";

export const PAGE_SIZE = 25;
export const BODY_CHARACTERS_MAX = 4000;
const STATES = { "": "any", visible: "visible", "in flight": "in flight", delayed: "delayed" };

// In the address, a time is in milliseconds, so that it means the same in every time zone.
const asLocal = (ms) => (Number(ms) > 0 && Number(ms) < 1e14
  ? new Date(Number(ms) - new Date(Number(ms)).getTimezoneOffset() * 60000).toISOString().slice(0, 19) : "");
const asMs = (local) => local && String(new Date(local).getTime());

export const isNarrow = ({ match, state, source, after, before }) => Boolean(match || state || source || after || before);

export function searchForm(terms, onSearch) {
  function onsubmit(event) {
    event.preventDefault();
    const { match, state, source, after, before } = Object.fromEntries(new FormData(event.target));
    onSearch({ match: match.trim(), state, source: lastPart(source.trim()), after: asMs(after), before: asMs(before) });
  }

  function clear(event) {
    for (const input of event.target.form.querySelectorAll("input, select")) input.value = "";
    onSearch({});
  }

  return h("form", { class: "search", role: "search", onsubmit },
    field("Find in bodies, attributes and ids", "match", { type: "search", value: terms.match, maxlength: 1000 }),
    choice("State", "state", STATES, terms.state),
    field("Source queue", "source", { value: terms.source, placeholder: "any" }),
    field("Sent from", "after", { type: "datetime-local", step: 1, value: asLocal(terms.after) }),
    field("Sent before", "before", { type: "datetime-local", step: 1, value: asLocal(terms.before) }),
    h("div", { class: "tools" }, h("button", {}, "Search"), isNarrow(terms) && button("Clear", clear)));
}

// As parameters of PeekMessages.
export const searchFor = (terms) => ({
  Match: terms.match,
  State: terms.state,
  Source: terms.source,
  SentAfter: terms.after ? Number(terms.after) : null,
  SentBefore: terms.before ? Number(terms.before) : null,
});

// It starts at once. `messages` grows until the page is full, the queue ends or it is stopped.
export function startSearch(QueueUrl, terms, start) {
  const request = { QueueUrl, MaxBodyCharacters: BODY_CHARACTERS_MAX, ...searchFor(terms) };
  const search = { messages: [], found: 0, next: start, failure: null, stop, progress };
  let [scanned, running, endedAt] = [0, null, 0];

  function stop() {
    [running, endedAt] = [null, Date.now()];
    redraw();
  }

  async function run() {
    const turn = (running = {});
    search.failure = null;
    while (search.next && search.found < PAGE_SIZE) {
      const MaxResults = PAGE_SIZE - search.found;
      const page = await call("QuorumQ.PeekMessages", { ...request, After: search.next, MaxResults }).catch((error) => error);
      if (running !== turn) return;
      if (page instanceof Error) {
        search.failure = page;
        break;
      }
      search.messages.push(...page.Messages);
      search.found += page.Messages.length;
      [search.next, scanned] = [page.Next, scanned + page.Scanned];
      redraw();
    }
    if (terms.source && !search.found && !search.failure) {
      search.failure = await missingQueue("Source queue", terms.source).then((text) => text && new Error(text), () => null);
    }
    stop();
  }

  function progress(size) {
    const isUnfinished = search.next && search.found < PAGE_SIZE;
    const ending = isUnfinished ? "Stopped before the end" : search.next ? "The next page goes on from here" : "That was the end of the queue";
    return h("div", { class: "progress" },
      h("span", { role: "status" }, running
        ? `Searching: ${number(scanned)} of up to ${counted(Math.max(size, scanned), "message")}`
        : `Found ${number(search.found)} among ${counted(scanned, "message")}, as of ${time(endedAt)}. ${ending}.`),
      running && h("progress", { value: scanned, max: size || 1, "aria-label": "Search" }),
      (running || isUnfinished) && button(running ? "Stop" : "Go on", running ? stop : () => (run(), redraw())));
  }

  run();
  return search;
}
