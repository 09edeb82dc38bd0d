// What the node that serves this page can see, what that means for sends, and what to do.

import { number, time } from "./parts.js";

const SILENT_S = 1.7; // nodes ping each other once a second

const list = (members) => new Intl.ListFormat("en").format(members.map((member) => member.name));

export const isUnheard = (member, status) =>
  member.name !== status.name && (!member.connected || member.silent_s > SILENT_S);

// The tone, a few words, and lines of advice. It is null until the node has been asked.
export function health({ status, isReady, error, at, name }) {
  if (error) return unanswered(error, at, name);
  if (status) return ofCluster(status);
  if (isReady === undefined) return null;
  return isReady ? { tone: "good", words: "Node ready" } : bad("Not ready",
    "The node that serves this page is not ready, so sends through it wait, and may fail.",
    "A key with the right to monitor shows why.");
}

const bad = (words, ...advice) => ({ tone: "bad", words, advice });

function unanswered(error, at, name) {
  if (error.status) return bad("Not ready", error.message);
  return bad("No answer",
    `${name ?? "The node that serves this page"} does not answer${at ? `, so what is shown is as of ${time(at)}` : ""}. ` +
      "It may be down or frozen, or this browser may have lost its network.",
    "Sends through it probably fail too. The other nodes serve without it if they are a majority.",
    "To find out, open the console of another node.");
}

function crowdedOut([resource, { member, count, largest }]) {
  const others = count - largest.length;
  const rest = largest.length ? ` and ${number(others)} more` : `${number(others)} that this key cannot see`;
  return `The ${resource} of ${member} is filling up, so sends to the largest queues are refused: ${largest.join(", ")}${others ? rest : ""}.`;
}

function ofCluster(status) {
  const me = status.name;
  const voters = status.members.filter((member) => member.voter);
  const unheard = voters.filter((member) => isUnheard(member, status));
  const others = status.members.filter((member) => member.name !== me && !unheard.includes(member));
  const unready = others.filter((member) => !member.ready);
  const seen = [
    unheard.length > 0 && `${me} does not hear from ${list(unheard)}.`,
    ...unready.map((member) => `${member.name} is not ready. ${member.why_not_ready ?? ""}`),
  ].filter(Boolean).join(" ");

  if (voters.length && 2 * (voters.length - unheard.length) <= voters.length) {
    return bad("No majority",
      `${seen} That leaves it without a majority. They may be down or frozen, or ${me} may be the one that is cut off.`,
      `Sends and receives through ${me} wait, and then fail. Nothing that was acknowledged is lost.`,
      `Open the console of ${unheard[0].name}. If it is serving, mend the network to ${me}. If it does not answer, start or unfreeze ${list(unheard)}.`);
  }
  if (!status.ready || unheard.some((member) => member.name === status.leader)) {
    const ready = others.filter((member) => member.ready);
    return bad("Not ready",
      `${me} is not ready. ${status.why_not_ready ?? "Its leader has fallen silent."} ${seen}`,
      `Sends through ${me} wait until it is, and fail after 10 s.`,
      ready.length ? `If this lasts, send clients to ${list(ready)}, and read the log of ${me}.` : "If this lasts more than a few seconds, read the nodes' logs.");
  }
  if (status.short_of_space.length) {
    return bad("Sends refused",
      `The disk of ${status.short_of_space.join(" and ")} is nearly full. ${seen}`,
      "Every node refuses sends. Consume messages or free some space.");
  }
  if (status.short_of_memory?.length) {
    return bad("Sends refused",
      `The memory of ${status.short_of_memory.join(" and ")} is nearly full. ${seen}`,
      "Every node refuses sends. Consume messages, or raise memory_limit_bytes.");
  }
  const crowded = Object.entries(status.crowded_out ?? {}).map(crowdedOut);
  if (crowded.length) {
    const remedy = "Smaller queues still take sends. Slow the producers of those, consume or purge them, and give them a limit.";
    return { tone: "warn", words: "Some sends refused", advice: [`${crowded.join(" ")} ${seen}`, remedy] };
  }
  const absent = [...unheard, ...unready];
  const words = `${status.members.length - absent.length} of ${status.members.length} nodes ready`;
  if (!absent.length) return { tone: "good", words };
  const advice = [seen, `Sends work, and messages are safe. Bring ${list(absent)} back before another node fails.`];
  return { tone: "warn", words, advice };
}
