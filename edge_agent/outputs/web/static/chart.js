// A signal's past running into its forecast. Times are seconds from now; a null value breaks the line.

import { duration, number } from "./format.js";

const TIME_STEPS = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400];

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

function line(className, points, x, y) {
  const d = points.map(([time, value], index) => {
    if (value == null) return "";
    const place = `${x(time).toFixed(1)} ${y(value).toFixed(1)}`;
    return points[index - 1]?.[1] == null ? `M${place}h0` : `L${place}`;
  });
  return shape("path", { class: className, d: d.join("") });
}

function extent(values) {
  const known = values.filter((value) => value != null);
  const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const margin = Math.max((high - low) * 0.08, Math.abs(high) * 0.01) || 0.5;
  return [low - margin, high + margin];
}

function ticks(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= rough);
}

export function drawSparkline(svg, { width, height }, trend, past) {
  const y = scale(...extent(trend.map(([, value]) => value)), height - 2, 2);
  svg.replaceChildren(line("trend", trend, scale(-past, 0, 1, width - 1), y));
}

// `path` is [time, value, low, high] rows; `crossing` is [time, limit] or null.
export function drawChart(svg, { width, height }, { trend, past, future, path, limits, crossing }) {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const [least, most] = extent([...trend, ...path].map(([, value]) => value).concat(Object.values(limits)));
  // A wide band is cut off, or it would flatten everything else.
  const low = Math.max(Math.min(least, ...path.map((row) => row[2])), least - (most - least) / 2);
  const high = Math.min(Math.max(most, ...path.map((row) => row[3])), most + (most - least) / 2);
  const levels = ticks(low, high, roundStep(((high - low) * 2.3 * rem) / height));
  const labels = levels.map((level) => `${+level.toPrecision(10)}`);
  const left = (Math.max(...labels.map((label) => label.length)) * 0.5 + 0.5) * rem;
  const [right, top, bottom] = [width - 0.4 * rem, 0.6 * rem, height - 1.3 * rem];
  const [x, y] = [scale(-past, future, left, right), scale(low, high, bottom, top)];
  const inside = (value) => Math.min(Math.max(y(value), top), bottom);
  const across = (className, value) => line(className, [[-past, value], [future, value]], x, y);

  const parts = levels.flatMap((level, index) => [
    across("grid", level),
    shape("text", { x: left - 0.4 * rem, y: y(level) + 0.27 * rem, "text-anchor": "end" }, labels[index]),
  ]);
  const step = TIME_STEPS.find((seconds) => x(seconds) - x(0) > 5.8 * rem) ?? past;
  for (const time of ticks(-past, future, step)) {
    const label = time ? `${time < 0 ? "−" : "+"}${duration(Math.abs(time))}` : "now";
    const anchor = x(time) > width - 1.8 * rem ? "end" : x(time) < 1.8 * rem ? "start" : "middle";
    parts.push(shape("text", { x: x(time), y: height - 0.2 * rem, "text-anchor": anchor }, label));
  }
  if (future) parts.push(line("present", [[0, low], [0, high]], x, y));
  const edges = [...path.map((row) => [row[0], row[3]]), ...path.map((row) => [row[0], row[2]]).reverse()];
  parts.push(line("band", edges, x, inside), line("forecast", path, x, y), line("trend", trend, x, y));
  let free = left + 0.3 * rem;
  for (const [level, limit] of Object.entries(limits)) {
    const label = `${level.replace("_", "-")} ${number(limit)}`;
    parts.push(across("limit", limit), shape("text", { class: "limit-label", x: free, y: y(limit) - 0.3 * rem }, label));
    free += (label.length * 0.5 + 0.5) * rem; // side by side, as close limits would overprint
  }
  parts.push(line("dot", trend.slice(-1), x, y), line("crossing", crossing ? [crossing] : [], x, y));
  svg.replaceChildren(...parts);
}
