import { bytes, clock, compact, count, duration, html, plot, quiet, table } from "./parts.js";

const refreshMilliseconds = 2000;
const place = (id) => document.getElementById(id);
const tone = (group) => (group.state === "abended" ? "bad" : group.trouble || group.state === "starting" ? "wary" : "good");
const notice = (kind, lead, text) => html("p", { class: `verdict ${kind}` }, html("b", {}, lead), ` ${text}`);

// show leaves what has not changed alone, so that it can be selected and scrolled.
function show(id, ...nodes) {
  const scrolled = place(id).querySelector(".scroll")?.scrollLeft ?? 0;
  const present = place(id).children;
  if (present.length === nodes.length && nodes.every((node, i) => node.isEqualNode(present[i]))) return;
  place(id).replaceChildren(...nodes);
  place(id).querySelector(".scroll")?.scrollTo(scrolled, 0);
}

function verdict(groups) {
  const troubled = groups.filter((group) => tone(group) !== "good");
  document.title = troubled.length > 0 ? "Trailhook needs attention" : "Trailhook";
  if (groups.length === 0) return [notice("wary", "Starting.", "The files are being checked.")];
  if (troubled.length > 0) return troubled.map((group) => notice(tone(group), group.group, `is ${group.trouble ?? group.state}`));
  const discards = groups.reduce((sum, group) => sum + group.discards, 0);
  const lag = duration(Math.max(...groups.map((group) => group.lagSeconds)));
  return [notice("good", "Healthy.", `Every group is running or standing by, at most ${lag} behind.${discards > 0 ? ` Discarded changes: ${count(discards)}.` : ""}`)];
}

const arrow = () => html("span", { class: "arrow" });
const node = (kind, label, name, ...lines) => html("div", { class: `node ${kind}` }, html("small", {}, label), html("b", {}, name), lines);

function databaseNode(label, group) {
  const [, engine, server, name] = group.database.match(/^(\w+):\/\/(?:.*@)?([^/]*)\/?(.*)$/s) ?? [];
  return node("database", label, name || server || "unknown", quiet(`${engine ?? ""} ${server ?? ""}`), group.heldBytes === undefined ? null : quiet(`${bytes(group.heldBytes)} of log held`));
}

const groupNode = (group) =>
  node(`group ${tone(group)}`, group.kind, group.group,
    html("p", {}, html("span", { class: "state" }, group.state), `, lag ${duration(group.lagSeconds)}`),
    quiet(`position ${count(group.position)}`), quiet(`backlog ${bytes(group.backlogBytes)}`),
    group.waiting && (group.trouble || group.lagSeconds > 1) ? quiet(`waiting for ${group.waiting}`) : null);

function pipelines(groups) {
  const reader = (group) => html("div", { class: "flow" }, arrow(), groupNode(group), arrow(), databaseNode("target", group));
  const flows = [...new Set(groups.flatMap((group) => group.trails))].map((trail) => {
    const [writer, readers] = [groups.find((g) => g.kind === "extract" && g.trails.includes(trail)), groups.filter((g) => g.kind === "replicat" && g.trails.includes(trail))];
    return html("div", { class: "flow" },
      writer ? [writer.input ? node("", "trail", writer.input) : databaseNode("source", writer), arrow(), groupNode(writer), arrow()] : [],
      node("", "trail", trail, writer?.disk ? quiet(`${bytes(writer.disk.freeBytes)} free`) : null),
      readers.length > 0 ? html("div", { class: "readers" }, readers.map(reader)) : null);
  });
  const alone = groups.filter((group) => group.trails.length === 0).map((group) => html("div", { class: "flow" }, groupNode(group), arrow(), databaseNode("database", group)));
  return [...flows, ...alone];
}

const rowsOf = (groups, list) => groups.flatMap((group) => (list(group) ?? []).map((row) => ({ ...row, group: group.group })));
const text = (heading, field, kind = "") => [heading, kind, (row) => row[field] ?? ""];
const number = (heading, field) => [heading, "number", (row) => count(row[field])];
const latest = (rows) => rows.sort((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, 20);
const when = ["Time", "", (row) => clock(row.time)];

function loads(groups) {
  const loading = groups.filter((group) => group.allLoads > 0);
  place("loads").parentElement.hidden = loading.length === 0;
  return [
    ...loading.map((group) => quiet(`${group.group} has loaded ${count(group.doneLoads)} of ${count(group.allLoads)} tables.`)),
    table([text("Group", "group"), text("Table", "table"), text("State", "state"),
      ["Progress", "", (load) => html("progress", { value: load.rows, max: Math.max(load.estimate, 1) })], number("Rows", "rows"), number("Of about", "estimate"),
      ["Time left", "number", (load) => (load.leftNanoseconds ? duration(load.leftNanoseconds / 1e9) : "")]], rowsOf(loading, (group) => group.loads), ""),
  ];
}

function tables(groups) {
  const skipped = (row) => count(row.filtered + row.filterNull + row.nothingToSet + row.ignored + row.exceptions);
  return [
    table([text("Group", "group"), text("Table", "table"), ["Inserts", "number", (row) => count(row.inserts + row.upserts)], number("Updates", "updates"), number("Deletes", "deletes"),
      ["Skipped", "number", skipped], number("Discarded", "discarded")], rowsOf(groups, (group) => group.stats.tables), "No change yet."),
    ...groups.filter((group) => group.allTables > group.stats.tables.length)
      .map((group) => quiet(`These are the busiest of ${group.group}'s ${count(group.allTables)} tables; trailhook stats lists all.`)),
  ];
}

function render({ version, groups }) {
  place("version").textContent = version;
  show("verdict", ...verdict(groups));
  show("pipelines", ...pipelines(groups));
  show("throughput", ...plot(groups, "rate", compact, 10, place("throughput").clientWidth));
  show("lag", ...plot(groups, "lag", duration, 0.01, place("lag").clientWidth));
  show("loads", ...loads(groups));
  show("tables", ...tables(groups));
  show("hooks", table([text("Group", "group"), text("Hook", "hook"), text("Table", "table"), ["Time", "number", (hook) => duration(hook.seconds)], number("Calls", "calls"),
    number("Round trips", "roundTrips"), number("Errors", "errors"), text("Plan", "plan", "prose")], rowsOf(groups, (group) => group.stats.hooks).sort((a, b) => b.seconds - a.seconds), "No hook has run."));
  show("discards", table([when, text("Group", "group"), text("ID", "id"), text("Table", "table"), text("Operation", "operation"), text("Key", "key"), text("Error", "error", "prose")],
    latest(rowsOf(groups, (group) => group.recentDiscards)), "None."));
  show("errors", table([when, text("Group", "group"), text("Error", "message", "prose")], latest(rowsOf(groups, (group) => group.errors)), "None."));
}

async function refresh() {
  let state;
  try {
    const address = new URL("state.json", location.origin + location.pathname);
    state = await (await fetch(address, { signal: AbortSignal.timeout(5000) })).json();
  } catch {
    document.title = "Trailhook does not answer";
    show("verdict", notice("bad", "The agent does not answer.", "What follows is old. On its machine, run trailhook status."));
  }
  setTimeout(refresh, refreshMilliseconds);
  document.body.classList.toggle("stale", !state);
  if (state) render(state);
}

refresh();
