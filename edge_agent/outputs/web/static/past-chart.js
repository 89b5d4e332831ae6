// A chart of stored values. Pointing at it reads out a value, and dragging across it chooses a span.

import { byClock } from "./axes.js";
import { drawChart, shape, stretches, trendOf } from "./chart.js";
import { fromTemplate, write } from "./dom.js";
import { clock, number, withUnits } from "./format.js";
import { pointOf } from "./gateway.js";

const LEAST_DRAG = 8; // pixels

const range = (low, high, units) =>
  low === high ? withUnits(low, units) : `${number(low)} to ${withUnits(high, units)}`;

export const storedTrend = ({ start, step_s: step, cells }, name) =>
  trendOf((cells[name] ?? []).map((cell, index) => [start + (index + 0.5) * step, cell]));

export function pastChart(name, series, [since, until], extras, onZoom) {
  const element = fromTemplate("past-chart");
  const svg = element.querySelector("svg");
  const { units, limits, lifetime_s: lifetime } = pointOf(name) ?? {};
  const trend = storedTrend(series, name);
  const whole = trend.length
    ? range(Math.min(...trend.map((row) => row[1])), Math.max(...trend.map((row) => row[2])), units)
    : "nothing stored";
  const choice = shape("rect", { class: "span", y: 0, height: "100%", width: 0 });
  let axis = null;
  let from = null;

  write(element, ".name", name);
  write(element, ".note", whole);
  svg.setAttribute("aria-label", `${name}: ${whole}`);
  const across = (event) => event.clientX - svg.getBoundingClientRect().left;
  svg.onpointerdown = (event) => (from = across(event));
  svg.onpointermove = (event) => {
    const time = axis.timeAt(across(event));
    const near = trend.reduce(
      (best, row) => (Math.abs(row[0] - time) < Math.abs(best[0] - time) ? row : best),
      trend[0],
    );
    if (near) write(element, ".note", `${clock(near[0] * 1000)}: ${range(near[1], near[2], units)}`);
    choice.setAttribute("x", Math.min(from, across(event)));
    choice.setAttribute("width", from == null ? 0 : Math.abs(across(event) - from));
  };
  svg.onpointerup = (event) => {
    if (from != null && Math.abs(across(event) - from) > LEAST_DRAG)
      onZoom([from, across(event)].sort((a, b) => a - b).map(axis.timeAt));
    from = null;
  };
  svg.onpointerleave = () => {
    from = null;
    choice.setAttribute("width", 0);
    write(element, ".note", whole);
  };
  new ResizeObserver(([{ contentRect: box }]) => {
    if (!box.width) return;
    axis = drawChart(svg, box, {
      axis: byClock(since, until),
      pieces: stretches(trend, series.step_s, lifetime),
      units,
      limits,
      ...extras,
    });
    svg.append(choice);
  }).observe(svg);
  return element;
}
