// Who is signed in, what their key may do, and the page for signing in.

import { ask } from "./api.js";
import { field } from "./dialog.js";
import { h } from "./dom.js";
import { problem, redraw } from "./parts.js";

// It also has the `defaults` of the numbers in forms. Without keys, `keyId` is null. An administrator's `rights` are null.
export const session = { isOpen: false };

export const open = (described) => Object.assign(session, described, { isOpen: true });
export const isAdministrator = () => session.rights === null;
export const has = (right) => isAdministrator() || session.rights[right]?.length > 0;
export const queueArn = (name) => `arn:aws:sqs:${session.region}:${session.account}:${name}`;
export const topicArn = (name) => `arn:aws:sns:${session.region}:${session.account}:${name}`;

const patternsOf = (right) => (isAdministrator() ? ["*"] : session.rights[right] ?? []);
const onQueues = (right) => patternsOf(right).filter((each) => !each.startsWith("topic:"));
const onTopics = (right) => patternsOf(right).filter((each) => each === "*" || each.startsWith("topic:")).map((each) => each.replace("topic:", ""));
const covers = (name) => (pattern) => new RegExp(`^${pattern.replaceAll(".", "\\.").replace(/\*+/g, ".*")}$`).test(name);

export const may = (right, queue) => onQueues(right).some(covers(queue));
export const mayOnTopic = (right, topic) => onTopics(right).some(covers(topic));
export const mayOnSomeQueue = (right) => onQueues(right).length > 0;
export const mayOnSomeTopic = (right) => onTopics(right).length > 0;

export const signOut = () => ask("/console/session", { method: "DELETE" });

export function signInView(reason, onSignedIn) {
  let failure = reason && new Error(reason);

  async function submit(event) {
    event.preventDefault();
    const { id, secret } = Object.fromEntries(new FormData(event.target));
    const bytes = new TextEncoder().encode(`${id.trim()}:${secret.trim()}`);
    const headers = { Authorization: `Basic ${btoa(String.fromCharCode(...bytes))}` };
    try {
      await ask("/console/session", { method: "POST", headers });
      const described = await ask("/console/session").catch((error) => {
        throw error.status === 401 ? new Error("The key is right, but this browser did not keep the cookie.") : error;
      });
      onSignedIn(described);
    } catch (error) {
      failure = error;
      redraw();
    }
  }

  return {
    title: "Sign in",
    async load() {},
    render: () => h("form", { class: "card sign-in", onsubmit: submit },
      h("h1", {}, "Sign in"),
      field("Access key id", "id", { required: true, autofocus: true, autocomplete: "username" }),
      field("Secret", "secret", { required: true, type: "password", autocomplete: "current-password" }),
      problem(failure),
      !isSecureContext && h("p", { class: "problem warn" }, "This page does not use HTTPS, so the secret crosses the network as it is."),
      h("button", { class: "primary" }, "Sign in")),
  };
}
