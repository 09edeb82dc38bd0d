// Picks the view from the address, and keeps it up to date.

import { address, noteScroll, restoreScroll } from "./address.js";
import { ask } from "./api.js";
import { clusterView } from "./cluster.js";
import { closeDialogs } from "./dialog.js";
import { h, patch } from "./dom.js";
import { health } from "./health.js";
import { keysView } from "./keys.js";
import { badge, button, notify, problem } from "./parts.js";
import { queueView } from "./queue.js";
import { queuesView } from "./queues.js";
import { has, isAdministrator, open, session, signInView, signOut } from "./session.js";
import { topicView } from "./topic.js";
import { topicsView } from "./topics.js";

const REFRESH_MS = 2000;
const CHECK_MS = 500;
const CHECK_TIMEOUT_MS = 1500;
const main = document.querySelector("main");
const NOTHING = { title: "Console", async load() {}, render() {} };
let view = NOTHING;
let viewError, timer, loading, asked, hasLoaded, isSigningIn;
let latest = {}; // what the node has last said of itself

function navigation() {
  const { kind } = address();
  const links = [["Queues", ""], ["Topics", "topics"]];
  if (has("monitor")) links.push(["Cluster", "cluster"]);
  if (isAdministrator() && session.keyId) links.push(["Keys", "keys"]);
  const current = { queue: "", topic: "topics" }[kind] ?? kind;
  return links.map(([title, each]) => h("a", { href: `#/${each}`, "aria-current": each === current && "page" }, title));
}

function draw() {
  const verdict = isSigningIn ? null : health(latest);
  const isOld = Boolean(viewError || latest.error) && !isSigningIn;
  main.classList.toggle("old", isOld);
  const content = viewError?.status === 403 ? h("div", { class: "heading" }, h("h1", {}, view.title)) : view.render();
  const repeatsAdvice = viewError?.isUncertain && verdict?.tone === "bad";
  patch(main, [h("div", {}, !repeatsAdvice && problem(viewError)), content, !hasLoaded && h("p", { class: "dim waiting" }, "Waiting for the node…")]);
  patch(document.querySelector("nav"), session.isOpen && navigation());
  patch(document.querySelector("#health"), verdict && badge(verdict.words, verdict.tone));
  patch(document.querySelector("#advice"), verdict?.advice &&
    h("div", { class: `problem ${verdict.tone}` }, verdict.advice.filter(Boolean).map((line) => h("p", {}, line))));
  patch(document.querySelector("#who"), session.isOpen && session.keyId && [
    h("span", { title: "The access key that is signed in" }, session.keyId),
    button("Sign out", () => signOut().then(() => askToSignIn(""), (error) => notify(`Still signed in. ${error.message}`))),
  ]);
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
    if (viewError?.status === 403) closeDialogs();
  }
  loading = false;
  const isFirst = !hasLoaded;
  hasLoaded = true;
  draw();
  if (isFirst) restoreScroll();
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

// The key is checked each time too, as it may be revoked or given other rights.
async function check() {
  const [options, checked] = [{ timeoutMs: CHECK_TIMEOUT_MS }, view];
  try {
    const described = await ask("/console/session", options);
    if (isSigningIn) return;
    const isChanged = JSON.stringify([described.keyId, described.rights]) !== JSON.stringify([session.keyId, session.rights]);
    open(described);
    if (view === NOTHING || isChanged) route(); // a new view has nothing that the former rights fetched
    if (has("monitor")) latest = { status: await ask("/console/status", options) };
    else latest = { isReady: await ask("/readyz", options).then(() => true, isNotReady) };
    latest.at = Date.now();
  } catch (error) {
    if (error.status !== 401) latest = { error, at: latest.at, name: latest.status?.name ?? latest.name };
    else if (view === checked) askToSignIn(session.isOpen ? `You were signed out. ${error.message}` : "");
  }
}

const isNotReady = (error) => (error.status === 503 ? false : Promise.reject(error));

async function watch() {
  if (!document.hidden && !isSigningIn) {
    await check();
    draw();
  }
  setTimeout(watch, CHECK_MS);
}

function askToSignIn(reason) {
  [session.isOpen, isSigningIn, latest] = [false, true, {}];
  show(signInView(reason, (described) => {
    isSigningIn = false;
    open(described);
    route();
  }));
  main.querySelector("input").focus();
}

function route() {
  const { kind, name } = address();
  const views = {
    cluster: () => clusterView(() => latest),
    keys: keysView,
    topics: topicsView,
    topic: () => topicView(name),
    queue: () => queueView(name),
  };
  show(Object.hasOwn(views, kind) ? views[kind]() : queuesView());
}

function show(next) {
  view.leave?.();
  closeDialogs();
  [view, viewError, hasLoaded] = [next, null, false];
  document.title = `${view.title} · quorumq`;
  main.replaceChildren();
  draw();
  refresh();
}

addEventListener("hashchange", () => {
  if (!session.isOpen) return;
  route();
  main.focus({ preventScroll: true });
});
addEventListener("scrollend", () => hasLoaded && noteScroll());
addEventListener("reload", refresh);
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", refresh);
watch();
