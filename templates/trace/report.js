const { layers, experts, groups, overlap, sizing } = JSON.parse(byId("data").textContent);

const POLICIES = {
  lru: ["LRU", "evicts the least recently used"],
  lfu: ["LFU", "evicts the least often used"],
  static: ["Static", "a hot set, scored on held-out tokens"],
  seeded: ["Seeded", "LRU, refilled from each prompt's prefill"],
  belady: ["Belady", "the optimal eviction"],
};
const decodes = sizing.decode_lookups > 0;
const percent = (share, digits = 1) => (share === null ? "–" : `${(100 * share).toFixed(digits)}%`);

function unitOf(size) {
  if (sizing.unit !== "bytes") return [1, "experts"];
  return [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([scale]) => size >= scale) ?? [1, "B"];
}

function sizeText(size) {
  if (size === null) return "–";
  const [scale, unit] = unitOf(size);
  return `${(size / scale).toLocaleString("en", { maximumFractionDigits: 2 })} ${unit}`;
}

function drawCurve(svg, measure, yLimit, yText) {
  const [scale, unit] = unitOf(sizing.total_size);
  const chart = axes(svg, { xLimit: sizing.total_size / scale, yLimit, yText, xTitle: `cache size, ${unit}` });
  const chosen = byId("budget").valueAsNumber;
  const x = chart.x(sizing.budgets[chosen] / scale);
  svg.append(shape("line", { class: "cursor", x1: x, x2: x, y1: chart.y(0), y2: chart.y(yLimit) }));
  for (const [name, curves] of Object.entries(sizing.curves).reverse()) {
    const points = curves[byId("scope").value];
    const places = points.flatMap((point, at) => (point ? [[sizing.budgets[at] / scale, measure(point)]] : []));
    chart.line(places, { class: name, style: `stroke: var(--${name})` });
    if (points[chosen]) {
      svg.append(shape("circle", { cx: x, cy: chart.y(measure(points[chosen])), r: 4, style: `fill: var(--${name})` }));
    }
  }
  svg.onclick = (event) => {
    const { x: clicked } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distances = sizing.budgets.map((size) => Math.abs(chart.x(size / scale) - clicked));
    byId("budget").value = distances.indexOf(Math.min(...distances));
    drawCaches();
  };
}

function drawPolicyTable(chosen) {
  const columns = [
    ["Decode hit rate", (point) => percent(point.decode_hit_rate)],
    ["With prefill", (point) => percent(point.hit_rate)],
    ["Moved a token", (point) => sizeText(point.moved_per_token)],
  ];
  if (sizing.bandwidth && decodes) {
    const title = `Transfer at ${+(sizing.bandwidth / 1e9).toPrecision(3)} GB/s`;
    columns.push([title, (point) => `${point.transfer_ms_per_token.toFixed(2)} ms`]);
  }
  const rows = Object.entries(sizing.curves).map(([name, curves]) => {
    const point = curves[byId("scope").value][chosen];
    const swatch = html("i", { class: "swatch", style: `background: var(--${name})` });
    const title = html("th", {}, swatch, POLICIES[name][0], html("small", {}, POLICIES[name][1]));
    return html("tr", {}, title, ...columns.map(([, text]) => html("td", {}, point ? text(point) : "–")));
  });
  const header = html("tr", {}, html("th", {}, "Policy"), ...columns.map(([title]) => html("th", {}, title)));
  byId("policies").replaceChildren(html("thead", {}, header), html("tbody", {}, ...rows));
}

function drawCaches() {
  const chosen = byId("budget").valueAsNumber;
  const budget = sizing.budgets[chosen];
  byId("budget-text").value = `${sizeText(budget)}, ${percent(budget / sizing.total_size)} of all experts`;
  byId("rate-title").textContent = decodes ? "Decode hit rate" : "Prefill hit rate";
  drawCurve(byId("rate"), (point) => point.decode_hit_rate ?? point.hit_rate, 1, (share) => percent(share, 0));
  const moved = (point) => point.moved_per_token ?? point.moved;
  const most = Math.max(...Object.values(sizing.curves).flatMap((curves) => curves.shared.map(moved))) || 1;
  const [scale, unit] = unitOf(most);
  byId("moved-title").textContent = `Moved to the GPU ${decodes ? "for each decode token" : "in all"}, ${unit}`;
  drawCurve(byId("moved"), (point) => moved(point) / scale, (1.05 * most) / scale, String);
  drawPolicyTable(chosen);
  drawLayers(chosen);
}

function drawLayers(chosen) {
  const curves = sizing.curves[byId("policy").value];
  const shade = (row) => `rgb(${colour(DEPTH, row / Math.max(1, layers.length - 1))})`;
  const chart = axes(byId("layer-curves"), {
    xLimit: experts, xTicks: ticks(experts, 1), yLimit: 1, yText: (share) => percent(share, 0), xTitle: "slots in the layer",
  });
  curves.layers.forEach((rates, row) => {
    const line = chart.line(rates.map((rate, slots) => [slots, rate]), { class: "layer", stroke: shade(row) });
    withTip(line, () => `layer ${layers[row]}`);
  });
  const split = curves.split[chosen];
  const budget = sizeText(sizing.budgets[chosen]);
  byId("slots-title").textContent = split ? `Best split of ${budget}, in slots` : `${budget} cannot hold one step`;
  const bars = axes(byId("slots"), {
    xLimit: layers.length,
    xTicks: ticks(layers.length, 1).filter((row) => row < layers.length).map((row) => row + 0.5),
    xText: (place) => layers[Math.floor(place)],
    xTitle: "layer",
    yLimit: 1.05 * Math.max(1, ...(split?.slots ?? [experts])),
    yStep: 1,
  });
  split?.slots.forEach((slots, row) => {
    const [x, y] = [bars.x(row + 0.1), bars.y(slots)];
    const bar = shape("rect", { x, y, width: bars.x(row + 0.9) - x, height: bars.y(0) - y, fill: shade(row) });
    byId("slots").append(withTip(bar, () => `layer ${layers[row]}: ${slots} slots hit ${percent(curves.layers[row][slots])}`));
  });
}

function heatFigure(title, group, phase) {
  const byLoad = byId("order").value === "load";
  const order = groups[0].counts[decodes ? 1 : 0].map((counts) => {
    const ids = [...counts.keys()];
    return byLoad ? ids.sort((a, b) => counts[b] - counts[a]) : ids;
  });
  const caption = html("figcaption", {}, title, " ", html("small", {}, `${group.tokens[phase].toLocaleString("en")} tokens`));
  const xTitle = byLoad ? ["hottest", "expert", "coldest"] : [0, "expert", experts - 1];
  return html("figure", {}, caption, heatMap(group.counts[phase], layers, order, xTitle));
}

function drawLoads() {
  const group = groups[byId("group").value];
  byId("phases").replaceChildren(heatFigure("Prefill", group, 0), heatFigure("Decode", group, 1));
  if (!byId("labels")) return;
  const phase = Number(byId("phase").value);
  const labelled = groups.slice(1);
  byId("labels").replaceChildren(...labelled.map((one) => heatFigure(one.label, one, phase)));
  const cell = (share) =>
    html("td", { style: `background: color-mix(in srgb, var(--lru) ${55 * (share ?? 0) ** 2}%, transparent)` }, percent(share, 0));
  byId("overlap").replaceChildren(
    html("caption", {}, "Share of load on the same experts"),
    html("thead", {}, html("tr", {}, html("th"), ...labelled.map((one) => html("th", {}, one.label)))),
    html("tbody", {}, ...labelled.map((one, row) => html("tr", {}, html("th", {}, one.label), ...overlap[phase][row].map(cell)))),
  );
}

byId("scale").style.background = `linear-gradient(to right, ${HEAT.map((stop) => `rgb(${stop})`)})`;
byId("group").append(...groups.map((group, at) => html("option", { value: at }, group.label)));
byId("policy").append(...Object.keys(sizing.curves).map((name) => html("option", { value: name }, POLICIES[name][0])));
byId("budget").max = sizing.budgets.length - 1;
const opening = Math.max(sizing.total_size / 4, 1.5 * sizing.widest_step_size);
byId("budget").value = sizing.budgets.findIndex((size) => size >= Math.min(opening, sizing.total_size));
if (!decodes && byId("phase")) byId("phase").value = "0";
for (const id of ["scope", "budget", "policy"]) byId(id).addEventListener("input", drawCaches);
for (const id of ["group", "order", "phase"]) byId(id)?.addEventListener("input", drawLoads);
drawCaches();
drawLoads();
