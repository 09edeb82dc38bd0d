// The members, and the one line about them that every view shows.

import { h } from "./dom.js";
import { badge, card, empty, number, table, time } from "./parts.js";

function state(member, status) {
  if (!member.voter) return badge(member.connected ? "catching up" : "awaited", "warn");
  if (!member.connected) return badge("down", "bad");
  if (!member.ready) return badge("not ready", "warn");
  return member.name === status.leader ? badge("leader", "info") : badge("follower", "good");
}

function disk(member, status) {
  if (member.free_disk_bytes === null) return "–";
  const free = `${(member.free_disk_bytes / 2 ** 30).toFixed(1)} GiB`;
  return status.short_of_space.includes(member.name) ? badge(free, "bad") : free;
}

// The tone, a few words, and what to do.
export function health(status) {
  if (!status.ready) return ["bad", "Not ready", status.why_not_ready];
  if (status.short_of_space.length) {
    const names = status.short_of_space.join(" and ");
    return ["bad", "Sends refused", `The disk of ${names} is nearly full. Consume messages or free some space.`];
  }
  const ready = status.members.filter((member) => member.ready).length;
  const count = `${ready} of ${status.members.length} nodes ready`;
  return ready < status.members.length
    ? ["warn", count, "Messages are safe. Bring the others back before one more fails."]
    : ["good", count];
}

export function clusterView(latestStatus) {
  function body(status) {
    const [tone, , advice] = health(status);
    const members = [
      ["Node", "name", (member) => [member.name, member.name === status.name && h("small", {}, "answering")]],
      ["State", "", (member) => state(member, status)],
      ["Peer address", "wide", (member) => member.address],
      ["Lag, entries", "figure", (member) => (member.lag_entries === null ? "–" : number(member.lag_entries))],
      ["Free disk", "figure", (member) => disk(member, status)],
    ];
    const elections = [
      ["Term", "", (election) => number(election.term)],
      ["Leader", "", (election) => election.leader],
      [`Seen by ${status.name} at`, "figure", (election) => time(election.time * 1000)],
    ];
    return [
      h("div", {}, advice && h("p", { class: `problem ${tone}` }, advice)),
      h("section", { class: "card flush", id: "members" },
        h("h2", {}, "Members"), table(members, status.members, (member) => member.name)),
      h("section", { class: "card flush", id: "elections" },
        h("h2", {}, "Recent elections"),
        table(elections, status.elections ?? [], (election) => `term-${election.term}`)),
    ];
  }

  return {
    title: "Cluster",
    async load() {},
    render() {
      const { status, error } = latestStatus();
      return [
        h("div", { class: "heading" },
          h("h1", {}, "Cluster"),
          status && h("span", { class: "dim", id: "leader" },
            status.leader ? `${status.leader} leads in term ${status.term}` : "No node leads")),
        status ? body(status) : error && card("Members", empty("Cannot show the cluster", error.message)),
      ];
    },
  };
}
