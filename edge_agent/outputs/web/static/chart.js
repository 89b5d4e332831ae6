// A signal's trend, with its limits and a forecast. A trend is rows of [time, lowest, highest].

import { scale, valueTicks } from "./axes.js";
import { withUnits } from "./format.js";

const LONGEST_ESTIMATE_GAP_S = 900;

export function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// The gateway sends one number where the lowest and highest are the same, and null where there is none.
export const trendOf = (cells) =>
  cells.filter(([, cell]) => cell != null).map(([time, cell]) => [time, cell[0] ?? cell, cell[1] ?? cell]);

// The stretches that had no break. An estimate has no set lifetime, so its own pace tells a break.
export function stretches(trend, step, lifetime) {
  const gap = (index) => (trend[index]?.[0] ?? NaN) - (trend[index - 1]?.[0] ?? NaN) || 0;
  const found = [];
  trend.forEach((row, index) => {
    const holds = lifetime ?? Math.min(2 * Math.max(gap(index - 1), gap(index + 1)), LONGEST_ESTIMATE_GAP_S);
    if (!index || gap(index) > holds + 1.5 * step) found.push([]);
    found.at(-1).push(row);
  });
  return found;
}

const through = (points, x, y) =>
  points.length ? `M${points.map(([time, value]) => `${x(time).toFixed(1)} ${y(value).toFixed(1)}`).join("L")}h0` : "";

const outline = (rows, x, y) =>
  through(
    [
      ...rows.map(([time, , high]) => [time, high]),
      ...rows.toReversed(),
      ...rows.slice(0, 1).map(([time, , high]) => [time, high]),
    ],
    x,
    y,
  );

const path = (className, d) => shape("path", { class: className, d });

function extent(values) {
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const margin = Math.max((high - low) * 0.08, Math.abs(high) * 0.01) || 0.5;
  return [low - margin, high + margin];
}

const valuesOf = (pieces) => pieces.flat().flatMap((row) => row.slice(1));

export function drawSparkline(svg, { width, height }, pieces, past) {
  const [x, y] = [scale(-past, 0, 1, width - 1), scale(...extent(valuesOf(pieces)), height - 2, 2)];
  svg.replaceChildren(path("trend", pieces.map((rows) => outline(rows, x, y)).join("")));
}

// Labels in order of importance. One that would touch another is left out.
function timeLabels({ x, ticks }, width, baseline, rem) {
  const taken = [];
  return ticks.flatMap(([time, label]) => {
    const half = label.length * 0.23 * rem;
    const middle = Math.min(Math.max(x(time), half), width - half);
    if (taken.some(([other, its]) => Math.abs(other - middle) < half + its + 0.3 * rem)) return [];
    taken.push([middle, half]);
    return [shape("text", { class: "time-tick", x: middle, y: baseline, "text-anchor": "middle" }, label)];
  });
}

// `forecast` is rows of [time, value, low, high]; `spans` of [from, to, class]; `moments` of [time, label].
// Returns the time axis as it was drawn.
export function drawChart(svg, { width, height }, chart) {
  const { pieces, units, forecast = [], limits = {}, spans = [], moments = [], crossing, dot } = chart;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const [least, most] = extent([...valuesOf(pieces), ...forecast.map((row) => row[1]), ...Object.values(limits)]);
  // A wide band is cut off, or it would flatten everything else.
  const low = Math.max(Math.min(least, ...forecast.map((row) => row[2])), least - (most - least) / 2);
  const high = Math.min(Math.max(most, ...forecast.map((row) => row[3])), most + (most - least) / 2);
  const [right, top, bottom] = [width - 0.4 * rem, 1.4 * rem, height - 1.3 * rem];
  const levels = valueTicks(low, high, Math.max((bottom - top) / (1.7 * rem), 5));
  const left = chart.left ?? (Math.max(...levels.map(([, label]) => label.length)) * 0.5 + 0.5) * rem;
  const axis = chart.axis(left, right, rem);
  const [x, y] = [(time) => Math.min(Math.max(axis.x(time), left), right), scale(low, high, bottom, top)];
  const inside = (value) => Math.min(Math.max(y(value), top), bottom);
  const across = (className, value) => path(className, `M${left} ${y(value)}H${right}`);

  const parts = [
    ...spans.map(([from, to, tone]) =>
      path(`span ${tone}`, `M${x(from)} ${top}H${Math.max(x(to), x(from) + 3)}V${bottom}H${x(from)}z`),
    ),
    ...levels.flatMap(([level, label]) => [
      across("grid", level),
      shape(
        "text",
        { class: "value-tick", x: left - 0.4 * rem, y: y(level) + 0.27 * rem, "text-anchor": "end" },
        label,
      ),
    ]),
    shape("text", { class: "axis-units", x: 0, y: 0.8 * rem }, units ?? ""),
    ...timeLabels(axis, width, height - 0.2 * rem, rem),
    ...moments.flatMap(([time, label]) => [
      path("moment", `M${x(time)} ${top}V${bottom}`),
      shape("text", { x: x(time), y: top - 0.4 * rem, "text-anchor": "middle" }, label),
    ]),
    path(
      "band",
      outline(
        forecast.map(([time, , ...edges]) => [time, ...edges]),
        x,
        inside,
      ),
    ),
    path("forecast", through(forecast, x, y)),
    path("trend", pieces.map((rows) => outline(rows, x, y)).join("")),
  ];
  let free = left + 0.3 * rem;
  for (const [level, limit] of Object.entries(limits)) {
    const label = `${level.replace("_", "-")} ${withUnits(limit, units)}`;
    const length = (label.length * 0.45 + 0.5) * rem;
    if (free + length > width) free = left + 0.3 * rem;
    parts.push(
      across("limit", limit),
      shape("text", { class: "limit-label", x: free, y: y(limit) - 0.3 * rem }, label),
    );
    free += length; // side by side, as close limits would overprint
  }
  parts.push(path("dot", through(dot ? [dot] : [], x, y)), path("crossing", through(crossing ? [crossing] : [], x, y)));
  svg.replaceChildren(...parts);
  return axis;
}

// A rise limit moves with its reference, and a recipe may have changed, so a forecast names its own limit.
export function withLimitOf(forecast, limits) {
  return forecast?.limit == null || Object.values(limits).includes(forecast.limit)
    ? limits
    : { ...limits, limit: forecast.limit };
}

export const forecastRows = (forecast, from) =>
  (forecast?.horizon_s ?? []).map((ahead, index) => [
    from + ahead,
    forecast.value[index],
    forecast.low[index],
    forecast.high[index],
  ]);
