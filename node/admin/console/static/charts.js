// Depth and rates of the queues that have been on the page, sampled at each refresh.

import { h } from "./dom.js";

const SAMPLES_MAX = 90;
const QUEUES_MAX = 500;
const histories = new Map();

export function record(queue) {
  const samples = histories.get(queue.Name) ?? [];
  const [last, at] = [samples.at(-1), performance.now() / 1000];
  if (last && at - last.at < 0.9) return;
  const rate = (total) => (last ? Math.max(queue[total] - last.queue[total], 0) / (at - last.at) : 0);
  const depth = queue.Visible + queue.InFlight + queue.Delayed;
  samples.push({ at, queue, depth, arrived: rate("Arrived"), left: rate("Left") });
  histories.delete(queue.Name);
  histories.set(queue.Name, samples.slice(-SAMPLES_MAX));
  if (histories.size > QUEUES_MAX) histories.delete(histories.keys().next().value);
}

export const latest = (name) => histories.get(name)?.at(-1) ?? { depth: 0, arrived: 0, left: 0 };

// `series` are among depth, arrived and left, and share one scale.
export function chart(name, series, size = "small") {
  // The first sample has no rate.
  const samples = (histories.get(name) ?? []).slice(series.includes("depth") ? 0 : 1);
  const top = Math.max(1, ...samples.flatMap((sample) => series.map((key) => sample[key])));
  const shapes = samples.length < 2 ? [] : series.map((key) => {
    const points = samples
      .map((sample, index) => `${(100 * index) / (samples.length - 1)},${29 - (26 * sample[key]) / top}`)
      .join(" ");
    const area = key === "depth" && h("polygon", { points: `0,30 ${points} 100,30` });
    return [area, h("polyline", { class: key, points })];
  });
  return h("svg", {
    class: `chart ${size}`,
    viewBox: "0 0 100 30",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `Recent ${series.join(" and ")}, at most ${Math.round(top)}`,
  }, shapes);
}
