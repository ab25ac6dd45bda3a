// Everything is built from nodes and text, so that no name or error can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (text) => html("p", { class: "quiet" }, text);
export const count = (number) => Math.round(number).toLocaleString("en");
export const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const clock = (time) => new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });

export function bytes(number) {
  const power = Math.min(Math.floor(Math.log2(Math.max(number, 1)) / 10), 4);
  return `${+(number / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const [size, unit] = [[3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${+(seconds / size).toFixed(1)} ${unit}`;
}

// table takes columns as [heading, class, cell of a row].
export function table(columns, rows, nothing) {
  if (rows.length === 0) return quiet(nothing);
  const head = html("tr", {}, columns.map(([heading, kind]) => html("th", { class: kind }, heading)));
  const body = rows.map((row) => html("tr", {}, columns.map(([, kind, cell]) => html("td", { class: kind }, cell(row)))));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

// plot draws one field of each group's history, on a scale that reaches at least least.
export function plot(groups, field, format, least, width) {
  const samples = groups.flatMap((group) => group.history);
  if (samples.length === 0) return [quiet("No samples yet.")];
  const [height, left, right, top, bottom] = [140, 56, width - 4, 8, 120];
  const peak = samples.reduce((most, sample) => Math.max(most, sample[field]), least);
  const step = 10 ** Math.floor(Math.log10(peak));
  const most = Math.ceil(peak / step) * step;
  const last = samples.reduce((latest, sample) => Math.max(latest, sample.time), 0);
  const first = samples.reduce((earliest, sample) => Math.min(earliest, sample.time), last - 10000);
  const x = (time) => left + ((time - first) / (last - first)) * (right - left);
  const y = (value) => bottom - (value / most) * (bottom - top);
  const grid = [0, most / 2, most].flatMap((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const times = [
    svg("text", { x: left, y: height - 4 }, `${duration(Math.round((last - first) / 1000))} ago`),
    svg("text", { x: right, y: height - 4, "text-anchor": "end" }, "now"),
  ];
  const lines = groups.map((group, i) => svg("polyline", { class: `series${i % 4}`, points: group.history.map((s) => `${x(s.time)},${y(s[field])}`).join(" ") }));
  const legend = groups.map((group, i) => html("span", { class: `series${i % 4}` }, `${group.group} ${format(group.history.at(-1)?.[field] ?? 0)}`));
  return [svg("svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${field} over time` }, grid, times, lines), html("div", { class: "legend" }, legend)];
}
