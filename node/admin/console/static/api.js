// The browser adds the cookie from signing in.
//
// A browser opens only six connections to a node, and calls wait while there is no leader. So each
// part of the page makes one call at a time, or the checks of the node's health would be held up.

const TIMEOUT_MS = 15000;
// The node may be under a path prefix.
const BASE = location.origin + new URL(import.meta.url).pathname.replace(/\/console\/api\.js$/, "");

export class Failure extends Error {
  // The status is 0 if no answer came. A cause has the parameter, value and reason of a refusal.
  constructor(message, status = 400, code = "", cause = undefined) {
    super(message, { cause });
    Object.assign(this, { status, code, isUncertain: status === 0 || status >= 500 });
  }
}

export async function ask(path, { timeoutMs = TIMEOUT_MS, headers, ...options } = {}) {
  let response, text;
  try {
    response = await fetch(BASE + path, {
      signal: AbortSignal.timeout(timeoutMs),
      headers: { "X-Quorumq-Console": "1", ...headers },
      ...options,
    });
    text = await response.text();
  } catch {
    throw new Failure("The node did not answer.", 0);
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  if (response.ok) return isJson ? JSON.parse(text || "{}") : text;
  const code = response.headers.get("x-amzn-query-error")?.split(";")[0];
  const { message, cause } = isJson ? JSON.parse(text) : { message: text.slice(0, 400) };
  throw new Failure(message, response.status, code, cause);
}

// Calls with the same `invocation` and parameters apply once, as an SDK's retries do.
export function call(action, parameters = {}, invocation = "") {
  const headers = {
    "X-Amz-Target": action.includes(".") ? action : `AmazonSQS.${action}`,
    "Content-Type": "application/x-amz-json-1.0",
    ...(invocation && { "amz-sdk-invocation-id": invocation }),
  };
  return ask("/console/api", { method: "POST", headers, body: JSON.stringify(parameters) });
}

// The value that a promise gives, or null if the key may not have it.
export const unlessDenied = (promise) =>
  promise.catch((error) => (error.status === 403 ? null : Promise.reject(error)));

export const lastPart = (urlOrArn) => urlOrArn.split(/[/:]/).pop();
export const isFifo = (name) => name.endsWith(".fifo");
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
