// A queue's pause, limits, rate and back-off.

import { choice, DECIMAL, field, openDialog, WHOLE_NUMBER } from "./dialog.js";
import { h } from "./dom.js";
import { badge, bytes, duration, number, time } from "./parts.js";

const NEARLY_FULL = 0.9;
const PAUSES = { "": "Until it is resumed", 300: "For 5 minutes", 1800: "For 30 minutes", 7200: "For 2 hours", 86400: "For a day" };

const seconds = (value) => duration(Number(value));

// By attribute: its label, the unit of its field, and how to show its value.
const CONTROLS = {
  MaximumMessages: ["Most messages", "", number],
  MaximumBytes: ["Most bytes", "", bytes],
  MaximumReceivesPerSecond: ["Most receives a second", "", String],
  MaximumMessagesInFlight: ["Most in flight", "", number],
  MinimumBackoffSeconds: ["Shortest back-off", ", seconds", seconds],
  MaximumBackoffSeconds: ["Longest back-off", ", seconds", seconds],
};

export const controlFacts = (attributes) =>
  Object.entries(CONTROLS).filter(([name]) => attributes[name]).map(([name, [label, , show]]) => [label, show(attributes[name])]);

export const controlFields = (attributes) =>
  h("div", { class: "columns" },
    Object.entries(CONTROLS).map(([name, [label, unit]]) => {
      const form = name === "MaximumReceivesPerSecond" ? DECIMAL : WHOLE_NUMBER;
      return field(label + unit, name, { ...form, placeholder: "none", value: attributes[name] });
    }));

// Those that are set, of a form's values or a queue's attributes.
export const controlsIn = (values) =>
  Object.fromEntries(Object.keys(CONTROLS).filter((name) => values[name]).map((name) => [name, String(Number(values[name]))]));

export function stateBadges({ PausedAt, PausedUntil, LimitUsed }) {
  const isLimited = typeof LimitUsed === "number";
  return [
    Boolean(PausedAt) && badge(PausedUntil ? `paused until ${time(PausedUntil * 1000)}` : "paused", "warn"),
    isLimited && badge(`${Math.floor((LimitUsed * 100).toFixed(6))}% of its limit`, LimitUsed >= NEARLY_FULL ? "bad" : ""),
  ].filter(Boolean);
}

export function pauseQueue(QueueUrl) {
  const content = [
    h("p", {}, "Every receive will come back empty. Sends, deletes, peeks and redrives go on, and paused time does not count toward retention."),
    choice("How long", "seconds", PAUSES, ""),
  ];
  openDialog(`Pause ${QueueUrl}?`, content, "Pause queue", async (values, { change }) => {
    await change("QuorumQ.PauseQueue", { QueueUrl, ...(values.seconds && { Seconds: Number(values.seconds) }) });
    return `Paused ${QueueUrl}.`;
  });
}

export function resumeQueue(QueueUrl, { PausedAt, Visible }) {
  const text = `It has been paused since ${time(PausedAt * 1000)}. Its consumers will get the messages that wait, now ${number(Visible)}.`;
  openDialog(`Resume ${QueueUrl}?`, h("p", {}, text), "Resume queue", async (_, { change }) => {
    await change("QuorumQ.ResumeQueue", { QueueUrl });
    return `Resumed ${QueueUrl}.`;
  });
}
