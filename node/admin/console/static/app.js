// Picks the view from the address, and keeps it up to date.

import { status } from "./api.js";
import { clusterView, health } from "./cluster.js";
import { h, patch } from "./dom.js";
import { badge, problem } from "./parts.js";
import { queueView } from "./queue.js";
import { queuesView } from "./queues.js";

const REFRESH_MS = 2000;
const STATUS_MS = 1000;
const main = document.querySelector("main");
let view, viewError, timer, loading, asked;
let latest = {};

function draw() {
  patch(main, [h("div", {}, problem(viewError)), view.render()]);
  const [tone, words] = latest.status ? health(latest.status) : ["bad", "No answer"];
  const known = latest.status || (latest.error && latest.error.code !== 403);
  patch(document.querySelector("#health"), known && badge(words, tone));
}

// One load at a time, so that a slow answer cannot overwrite a later one.
async function refresh() {
  asked = true;
  if (loading) return;
  clearTimeout(timer);
  loading = true;
  while (asked) {
    asked = false;
    const error = await view.load().then(() => null, (failure) => failure);
    if (!asked) viewError = error;
  }
  loading = false;
  draw();
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

async function watchStatus() {
  if (!document.hidden) {
    latest = await status().then((status) => ({ status }), (error) => ({ error }));
    draw();
  }
  if (latest.error?.code !== 403) setTimeout(watchStatus, STATUS_MS);
}

function route() {
  const [, kind, name] = location.hash.split("/");
  if (kind === "cluster") view = clusterView(() => latest);
  else view = kind === "queue" && name ? queueView(name, refresh) : queuesView(refresh);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = (link.hash === "#/cluster") === (kind === "cluster") ? "page" : null;
  }
  document.title = `${view.title} · quorumq`;
  viewError = null;
  main.replaceChildren();
  draw();
  refresh();
}

addEventListener("hashchange", () => {
  route();
  main.focus();
});
addEventListener("changed", refresh);
document.addEventListener("visibilitychange", refresh);
route();
watchStatus();
