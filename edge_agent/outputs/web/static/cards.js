// One card for each signal or estimate.

import { drawChart, drawSparkline } from "./chart.js";
import { NONE, duration, number, sensibleDecimals, withUnits } from "./format.js";

const TONES = {
  alarm: ["high-high", "overheat", "low-low", "low", "rise"],
  warning: ["early-warning", "hotter-than-load", "test"],
};
const BEYOND = { "high-high": "high_high", overheat: "high", "low-low": "low_low", low: "low" };

// The most urgent tone among kinds of alarm. Any kind not listed is a fault of the equipment that watches.
export function toneOf(kinds) {
  const urgent = Object.keys(TONES).find((tone) => kinds.some((kind) => TONES[tone].includes(kind)));
  return urgent ?? (kinds.length ? "fault" : "");
}

export class Card {
  constructor(point) {
    this.point = point;
    this.element = document.getElementById("card").content.firstElementChild.cloneNode(true);
    this.svg = this.element.querySelector("svg");
    this.svg.setAttribute("aria-label", `Trend of ${point.name}`);
    this.decimals = 0;
    this.horizon = 0;
    this.write(".name", point.name);
  }

  write(selector, text) {
    this.element.querySelector(selector).textContent = text ?? "";
  }

  show(now) {
    const { units, estimated, watched } = this.point;
    // The most decimals yet seen, so that 23.0 does not jump to 23.
    this.decimals = Math.max(this.decimals, sensibleDecimals(now.value));
    const band = now.low == null ? "" : `90%: ${number(now.low, this.decimals)} to ${number(now.high, this.decimals)}`;
    const [outlook, note, urgent] = this.outlook(now);
    this.element.className = toneOf(now.alarms);
    this.element.querySelector(".outlook").classList.toggle("calm", !urgent);
    this.write(".source", estimated ? "estimate" : watched && now.forecast?.model ? `forecast by ${now.forecast.model}` : "");
    this.write(".value", number(now.value, this.decimals));
    this.write(".units", now.value == null ? "" : units);
    this.write(".value-note", now.reason ?? band);
    this.write(".outlook", outlook);
    this.write(".outlook-note", note);
  }

  outlook({ alarms, forecast, outlook, time_to_limit_s: left, value }) {
    const { units, limits } = this.point;
    const beyond = Object.keys(BEYOND).find((kind) => alarms.includes(kind));
    if (beyond) return [beyond.startsWith("low") ? "Too low" : "Too high", `limit ${withUnits(limits[BEYOND[beyond]], units)}`, true];
    if (alarms.includes("rise")) return ["Too high", "beyond its allowed rise", true];
    if (!this.point.forecast) return ["", ""];
    if (!forecast?.value.length) return ["No forecast", value == null ? "" : forecast?.reason];
    const [limit, horizon] = [withUnits(forecast.limit, units), duration(forecast.horizon_s.at(-1))];
    const doubt = forecast.out_of_range.length ? `; unfamiliar ${forecast.out_of_range.join(", ")}` : "";
    if (outlook === "reaching-limit") return [left == null ? "Near limit" : duration(left), `to ${limit}${doubt}`, true];
    if (forecast.limit == null) return [withUnits(forecast.value.at(-1), units), `expected in ${horizon}${doubt}`];
    if (outlook === "safe") return ["Safe", `for the next ${horizon}${doubt}`];
    return ["Unknown", forecast.reason];
  }

  // A number that is not live must not be read as if it were.
  blank() {
    for (const selector of [".units", ".value-note", ".outlook", ".outlook-note"]) this.write(selector, "");
    this.write(".value", NONE);
  }

  draw(box, now, trend, history) {
    const { forecast, forecast_age_s: age, value } = now;
    this.horizon = forecast?.horizon_s.at(-1) ?? this.horizon;
    // A young trend is stretched, so that the chart is not mostly empty; a long one must leave room for the forecast.
    const past = Math.min(history, Math.max(-trend[0][0], this.horizon, 30), 6 * this.horizon || Infinity);
    const shown = trend.filter(([time]) => time >= -past);
    if (!this.point.watched) return drawSparkline(this.svg, box, shown, past);
    const ahead = (forecast?.horizon_s ?? [])
      .map((time, index) => [time - age, forecast.value[index], forecast.low[index], forecast.high[index]])
      .filter(([time]) => time > 0);
    const moving = forecast?.limit != null && !Object.values(this.point.limits).includes(forecast.limit);
    drawChart(this.svg, box, {
      trend: shown,
      past,
      future: this.horizon,
      path: ahead.length ? [[0, value, value, value], ...ahead] : [],
      limits: moving ? { ...this.point.limits, rise_limit: forecast.limit } : this.point.limits,
      crossing: now.outlook === "reaching-limit" && now.time_to_limit_s > 0 ? [now.time_to_limit_s, forecast.limit] : null,
    });
  }
}
