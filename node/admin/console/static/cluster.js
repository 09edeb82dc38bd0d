// The members, as the node that serves the page sees them.

import { h } from "./dom.js";
import { isUnheard } from "./health.js";
import { badge, card, duration, empty, number, table, time } from "./parts.js";
import { has } from "./session.js";

function state(member, status) {
  if (!member.voter) return badge(member.connected ? "catching up" : "awaited", "warn");
  if (isUnheard(member, status)) {
    return [badge("not heard", "bad"), member.silent_s > 1 && h("small", {}, `for ${duration(member.silent_s)}`)];
  }
  if (!member.ready) return badge("not ready", "warn");
  return member.name === status.leader ? badge("leader", "info") : badge("follower", "good");
}

function disk(member, status) {
  if (member.free_disk_bytes === null) return "–";
  const free = `${(member.free_disk_bytes / 2 ** 30).toFixed(1)} GiB`;
  return status.short_of_space.includes(member.name) ? badge(free, "bad") : free;
}

function body(status) {
  const members = [
    ["Node", "name", (member) => [member.name, member.name === status.name && h("small", {}, "this node")]],
    ["State", "", (member) => state(member, status)],
    ["Peer address", "wide", (member) => member.address],
    ["Lag, entries", "figure", (member) => (member.lag_entries === null || isUnheard(member, status) ? "–" : number(member.lag_entries))],
    ["Free disk", "figure", (member) => disk(member, status)],
  ];
  const elections = [
    ["Term", "", (election) => number(election.term)],
    ["Leader", "name", (election) => election.leader],
    ["Seen at", "figure", (election) => time(election.time * 1000)],
  ];
  return [
    h("section", { class: "card flush", id: "members" },
      h("h2", {}, `Members, as ${status.name} sees them`), table(members, status.members, (member) => member.name)),
    h("section", { class: "card flush", id: "elections" },
      h("h2", {}, "Recent elections"),
      table(elections, status.elections ?? [], (election) => `term-${election.term}`)),
  ];
}

export function clusterView(latest) {
  return {
    title: "Cluster",
    async load() {},
    render() {
      const { status } = latest();
      return [
        h("div", { class: "heading" },
          h("h1", {}, "Cluster"),
          status && h("span", { class: "dim", id: "leader" },
            status.leader ? `${status.leader} leads in term ${status.term}` : `${status.name} knows of no leader`)),
        status ? body(status) : !has("monitor") && card("Members", empty("Not for this key", "It takes the right to monitor.")),
      ];
    },
  };
}
