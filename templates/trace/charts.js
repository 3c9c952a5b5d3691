"use strict";

const byId = (id) => document.getElementById(id);

// Text is only ever appended as text, so a label cannot become markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function withTip(node, describe) {
  const tip = byId("tip");
  node.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event);
    tip.hidden = false;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 16))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  });
  node.addEventListener("pointerleave", () => (tip.hidden = true));
  return node;
}

const HEAT = [[12, 10, 40], [70, 25, 110], [150, 45, 110], [220, 85, 70], [250, 160, 40], [252, 245, 170]];
const DEPTH = [[60, 70, 170], [40, 140, 170], [60, 180, 120], [225, 190, 40]];

function colour(ramp, share) {
  const place = Math.max(0, Math.min(1, share)) * (ramp.length - 1);
  const low = Math.min(Math.floor(place), ramp.length - 2);
  return ramp[low].map((value, at) => Math.round(value + (ramp[low + 1][at] - value) * (place - low)));
}

function ticks(limit, least = 0) {
  const power = 10 ** Math.floor(Math.log10(limit / 5));
  const step = Math.max(least, power * [1, 2, 5, 10].find((factor) => limit / (power * factor) <= 6));
  return Array.from({ length: Math.floor(limit / step + 1e-9) + 1 }, (_, at) => +(at * step).toPrecision(10));
}

// Draws empty axes, and returns the functions that place a value on them.
function axes(svg, { xLimit, yLimit, xTitle, xTicks = ticks(xLimit), xText = String, yText = String, yStep }) {
  const [width, height, left, right, top, bottom] = [540, 300, 48, 530, 10, 258];
  const x = (value) => left + ((right - left) * value) / xLimit;
  const y = (value) => bottom - ((bottom - top) * value) / yLimit;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren(shape("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, xTitle));
  for (const value of ticks(yLimit, yStep)) {
    svg.append(
      shape("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, yText(value)),
    );
  }
  for (const value of xTicks) {
    svg.append(shape("text", { x: x(value), y: bottom + 18, "text-anchor": "middle" }, xText(value)));
  }
  const line = (points, attributes) =>
    svg.appendChild(shape("polyline", { points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), ...attributes }));
  return { x, y, line };
}

// `counts` is by layer and expert. `order` gives each layer's experts from left to right.
function heatMap(counts, layers, order, xTitle) {
  const totals = counts.map((row) => row.reduce((sum, count) => sum + count, 0));
  if (!totals.some(Boolean)) return html("p", { class: "empty" }, "no tokens");
  const experts = counts[0].length;
  const ratio = (row, expert) => (counts[row][expert] * experts) / (totals[row] || 1);
  const canvas = html("canvas", { width: experts, height: layers.length, role: "img", "aria-label": "load by layer and expert" });
  const image = new ImageData(experts, layers.length);
  order.forEach((ids, row) =>
    ids.forEach((expert, column) =>
      image.data.set([...colour(HEAT, ratio(row, expert) / 4), 255], 4 * (row * experts + column))));
  canvas.getContext("2d").putImageData(image, 0, 0);
  withTip(canvas, (event) => {
    const cell = (offset, extent, cells) => Math.max(0, Math.min(cells - 1, Math.floor((offset / extent) * cells)));
    const row = cell(event.offsetY, canvas.clientHeight, layers.length);
    const expert = order[row][cell(event.offsetX, canvas.clientWidth, experts)];
    const tokens = counts[row][expert].toLocaleString("en");
    return `layer ${layers[row]}, expert ${expert}: ${tokens} tokens, ${ratio(row, expert).toFixed(2)}×`;
  });
  const axis = (kind, ...texts) => html("div", { class: `axis ${kind}` }, ...texts.map((text) => html("span", {}, text)));
  return html("div", { class: "heat" }, axis("layers", layers[0], "layer", layers.at(-1)), canvas, axis("experts", ...xTitle));
}
