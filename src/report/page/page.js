// Builds the page from its data. Strings from the model only ever become text nodes.
"use strict";

const { title, model, summary, devices, curves, steps, arenas } = JSON.parse(document.getElementById("data").textContent);
const ROWS_AT_FIRST = 12;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

function section(heading, className, ...children) {
  return element("section", className, element("h2", "", heading), ...children);
}

// Columns from `firstNumber` on are aligned right. Long tables grow on request, and can be filtered.
function table(headings, rows, firstNumber) {
  const line = (tag, cells) =>
    element("tr", "", ...cells.map((cell, column) => element(tag, column >= firstNumber && "number", String(cell))));
  const [body, more, filter] = [element("tbody"), element("button"), element("input")];
  let limit = ROWS_AT_FIRST;
  function fill() {
    const wanted = filter.value.toLowerCase();
    const matching = wanted ? rows.filter((row) => row.join(" ").toLowerCase().includes(wanted)) : rows;
    body.replaceChildren(...matching.slice(0, limit).map((row) => line("td", row)));
    more.hidden = matching.length <= limit;
    more.textContent = `Show more of ${matching.length}`;
  }
  Object.assign(filter, { type: "search", placeholder: "Filter", ariaLabel: "Filter", oninput: fill });
  more.onclick = () => {
    limit += 500;
    fill();
  };
  fill();
  const grid = element("table", "", element("thead", "", line("th", headings)), body);
  return element("div", "", rows.length > 4 * ROWS_AT_FIRST && filter, grid, more);
}

function valueTable(values) {
  return table(["Value", "Type", "Size"], values.map(({ name, type, bytes }) => [name, type, size(bytes)]), 2);
}

function figures() {
  const figure = (label, read) => {
    const text = summary && read(summary.before) !== read(model) ? `${read(summary.before)} → ${read(model)}` : read(model);
    return element("div", "figure", label, element("b", "", String(text)));
  };
  return element(
    "div",
    "figures wide",
    figure("Memory peak", (of) => size(of.peak.bytes)),
    figure("Nodes", (of) => of.nodes),
    figure("In place", (of) => of.in_place),
    figure("Views", (of) => of.views),
    figure("Weights", (of) => size(of.weight_bytes)),
  );
}

function memory() {
  const legend = summary ? "Grey is before the rewrite, and blue after. " : "";
  const device = arenas.length > 1 ? ` on device ${model.peak.device}` : "";
  return section(
    `Memory over the steps${device}`,
    "wide",
    curveChart(curves, steps),
    element("p", "", `${legend}Drag across a chart to zoom, and double-click to see all.`),
    model.peak.assumption && element("p", "", model.peak.assumption),
  );
}

function arenaMap(arena) {
  const peakStep = arena.device === model.peak.device ? model.peak.step : null;
  return section(`Arena of device ${arena.device}: ${size(arena.bytes)}`, "wide arena", arenaChart(arena, steps.length, peakStep));
}

function operators() {
  const before = summary ? summary.before.operators : {};
  const count = (counts, name) => (Object.hasOwn(counts, name) ? counts[name] : 0);
  const names = [...new Set([...Object.keys(before), ...Object.keys(model.operators)])];
  const rows = names.map((name) => [name, ...(summary ? [count(before, name)] : []), count(model.operators, name)]);
  rows.sort((a, b) => Math.max(...b.slice(1)) - Math.max(...a.slice(1)));
  return section("Operators", "", table(summary ? ["Operator", "Before", "After"] : ["Operator", "Count"], rows, 1));
}

function deviceTable() {
  const row = (own) => [
    own.device, own.nodes, size(own.weight_bytes), size(own.arena_bytes), own.copies, own.merged_copies, size(own.copied_bytes),
  ];
  const headings = ["Device", "Nodes", "Weights", "Arena", "Copies in", "After merging", "Bytes copied"];
  return section("Devices and copies", "wide", table(headings, devices.map(row), 1));
}

function precision({ element: type, narrowed, casts, kept }) {
  const total = kept.reduce((sum, { nodes }) => sum + nodes, narrowed);
  const outcome = narrowed
    ? `Lossy: ${narrowed} of ${total} float32 nodes now compute in ${type}. New Casts: ${casts}.`
    : `No node went from float32 to ${type}.`;
  const rows = kept.map(({ reason, first, nodes }) => [reason, first, nodes]);
  const stayed = rows.length > 0 && table(["Why it stays float32", "First node", "Nodes"], rows, 2);
  return section(`Precision: ${type}`, "wide precision", element("p", "", outcome), stayed);
}

function weightTable() {
  const row = (group) => [
    group.stored_as ?? `left: ${group.refusal}`, group.example, group.count, size(group.bytes_before), size(group.bytes_after),
  ];
  return section("Large weights", "wide", table(["Stored as", "Such as", "Count", "Before", "After"], summary.weights.map(row), 2));
}

function rewrites() {
  const counts = summary.rewrites.map(({ pass, rule, count }) => [pass, rule, count]);
  const remarks = summary.remarks.map(({ pass, rule, at, refusal }) => [
    `${pass}/${rule}`, at, refusal === null ? "made" : `refused: ${refusal}`,
  ]);
  return [
    section("Rules applied", "wide", table(["Pass", "Rule", "Times"], counts, 2)),
    section("Each rewrite, made or refused", "wide remarks", table(["Rule", "Where", "Outcome"], remarks, 3)),
  ];
}

document.title = `${title}: onnxprep`;
const opsets = Object.entries(model.opsets).map(([domain, version]) => `${domain} ${version}`).join(", ");
const notes = [`Opsets: ${opsets}.`, ...(summary ? summary.notes : [])];
document.querySelector("main").append(
  element("header", "wide", element("h1", "", title), ...notes.map((note) => element("p", "", note))),
  figures(),
  ...(summary?.precision ? [precision(summary.precision)] : []),
  ...(summary?.weights ? [weightTable()] : []),
  memory(),
  ...arenas.map(arenaMap),
  ...(devices.length ? [deviceTable()] : []),
  section("Live at the peak", "", element("p", "", `Step ${model.peak.step}: ${model.peak.node}`), valueTable(model.peak.values)),
  operators(),
  section("Inputs", "", valueTable(model.inputs)),
  section("Outputs", "", valueTable(model.outputs)),
  ...(summary ? rewrites() : []),
);
