// The browser adds the key that was given when signing in.

const TIMEOUT_MS = 15000;
// The node may be under a path prefix.
const BASE = location.origin + new URL(import.meta.url).pathname.replace(/\/console\/api\.js$/, "");

export class Failure extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

async function ask(path, options) {
  let response, text;
  try {
    response = await fetch(BASE + path, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
      ...options,
    });
    text = await response.text();
  } catch {
    throw new Failure("This node does not answer. Start it, or open the console of another node.");
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  if (response.ok) return JSON.parse(text);
  const code = response.headers.get("x-amzn-query-error")?.split(";")[0] ?? response.status;
  throw new Failure(isJson ? JSON.parse(text).message : text.slice(0, 400), code);
}

export const status = () => ask("/status");

export function call(action, parameters = {}) {
  const target = action.includes(".") ? action : `AmazonSQS.${action}`;
  return ask("/console/api", {
    method: "POST",
    headers: { "X-Amz-Target": target, "Content-Type": "application/x-amz-json-1.0" },
    body: JSON.stringify(parameters),
  });
}

export const lastPart = (urlOrArn) => urlOrArn.split(/[/:]/).pop();

export async function arnOf(name) {
  const answer = await call("GetQueueAttributes", { QueueUrl: name, AttributeNames: ["QueueArn"] });
  return answer.Attributes.QueueArn;
}
