// The access keys. Secrets never pass through the console, so changes are left to `quorumq key`.

import { call } from "./api.js";
import { h } from "./dom.js";
import { badge, bytes, number, table, time } from "./parts.js";

const rights = (key) => key.Rights === null
  ? "administrator"
  : Object.entries(key.Rights).filter(([, patterns]) => patterns.length)
    .map(([right, patterns]) => h("div", {}, h("span", { class: "dim" }, right, " "), patterns.join(", ")));

const traffic = ({ LastHour }) => [
  `${number(LastHour.Requests)} requests, ${number(LastHour.Errors)} failed`,
  h("small", {}, `${bytes(LastHour.BytesIn)} in, ${bytes(LastHour.BytesOut)} out`),
];

const COLUMNS = [
  ["Key", "name", (key) => [
    key.Id,
    key.OldSecrets.map((old) => h("small", {}, `an old secret works until ${time(old.Until * 1000)}`)),
  ]],
  ["Rights", "text", (key) => (key.IsRevoked ? badge("revoked", "bad") : [key.IsSuspended && badge("suspended", "warn"), rights(key)])],
  ["Origin", "wide", (key) => (key.Origin === "file" ? `settings of ${key.InSettingsOf.join(", ")}` : "cluster")],
  ["Last hour", "figure wide", traffic],
  ["Last used, roughly", "figure", (key) => (key.LastUsed ? time(key.LastUsed * 1000) : "not seen")],
];

export function keysView() {
  let keys;
  return {
    title: "Keys",
    async load() {
      keys = (await call("QuorumQ.ListKeys")).Keys;
    },
    render: () => [
      h("div", { class: "heading" },
        h("h1", {}, "Keys"),
        h("span", { class: "dim" }, "Create, rotate and revoke them with ", h("code", {}, "quorumq key"), ".")),
      keys && h("section", { class: "card flush" }, table(COLUMNS, keys, (key) => `${key.Origin} ${key.Id}`)),
    ],
  };
}
