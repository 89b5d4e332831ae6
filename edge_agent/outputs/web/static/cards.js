// One card for each signal or estimate.

import { askLabValue } from "./answers.js";
import { aroundNow } from "./axes.js";
import { drawChart, drawSparkline, forecastRows, stretches, withLimitOf } from "./chart.js";
import { fromTemplate, write } from "./dom.js";
import { NONE, clock, duration, number, percent, sensibleDecimals, sentence, withUnits } from "./format.js";
import { gateway, kindOfLimit, toneOf } from "./gateway.js";

export class Card {
  constructor(point) {
    this.point = point;
    this.element = fromTemplate("card");
    this.svg = this.element.querySelector("svg");
    this.svg.setAttribute("aria-label", `Trend of ${point.name}`);
    this.labButton = this.element.querySelector("button");
    this.labButton.hidden = !(point.estimated && gateway.layout.commands);
    this.labButton.onclick = () => askLabValue(point.name);
    this.decimals = 0;
    this.horizon = 0;
    this.write(".name", point.name);
  }

  write(selector, text) {
    write(this.element, selector, text);
  }

  show(now) {
    const { units, estimated, watched } = this.point;
    // The most decimals yet seen, so that 23.0 does not jump to 23.
    this.decimals = Math.max(this.decimals, sensibleDecimals(now.value));
    const band = now.low == null ? "" : `90%: ${number(now.low, this.decimals)} to ${number(now.high, this.decimals)}`;
    const [outlook, note, urgent] = this.outlook(now);
    // Shelving silences an alarm. It does not make the machine any cooler.
    const shelved = [kindOfLimit(now.beyond), now.outlook === "reaching-limit" && "early-warning"].filter(
      (kind) => now.shelved[kind],
    );
    const source = estimated ? "estimate" : watched && now.forecast?.model && `forecast by ${now.forecast.model}`;
    const held = now.held_lab_value;
    const remarks = [
      now.suppressed && "Its limits are suppressed in this state of the machine",
      now.advice,
      now.forecast?.cause,
      held && `The lab value ${withUnits(held.value, units)} of ${clock(held.time)} waits to be confirmed`,
      ...Object.entries(now.shelved).map(([kind, until]) => `The ${kind} alarm is shelved until ${clock(until)}`),
    ];
    this.element.className = `${toneOf([...now.alarms, ...shelved])} ${shelved.length ? "shelved" : ""}`.trim();
    this.element.querySelector(".outlook").classList.toggle("calm", !urgent);
    this.write(".source", [now.recipe, source].filter(Boolean).join(" · "));
    this.write(".value", number(now.value, this.decimals));
    this.write(".units", now.value == null ? "" : units);
    this.write(".value-note", now.value == null ? now.reason : band || (now.off && !watched ? "machine off" : ""));
    this.write(".outlook", outlook);
    this.write(".outlook-note", note);
    this.write(
      ".remarks",
      remarks
        .filter(Boolean)
        .map((text) => sentence(text))
        .join("\n"),
    );
    this.write("button", held ? "Check the lab value" : "Enter a lab value");
  }

  outlook({ alarms, beyond, forecast, limits, off, outlook, quality, reason, time_to_limit_s: left, value }) {
    const { units } = this.point;
    const passed =
      beyond ??
      Object.entries(gateway.layout.kinds).find(([kind, row]) => row.limit && alarms.includes(kind))?.[1].limit;
    if (passed) {
      const note = passed === "rise" ? "beyond its allowed rise" : `limit ${withUnits(limits[passed], units)}`;
      return [passed.startsWith("low") ? "Too low" : "Too high", note, true];
    }
    if (off) return ["Off", "the machine is not running"];
    if (quality === "uncertain") return ["Uncertain", reason];
    if (!this.point.forecast) return ["", ""];
    if (!forecast?.value.length) return ["No forecast", value == null ? "" : forecast?.reason];
    const [limit, horizon] = [withUnits(forecast.limit, units), duration(forecast.horizon_s.at(-1))];
    const unfamiliar = forecast.out_of_range.length ? `; unfamiliar ${forecast.out_of_range.join(", ")}` : "";
    if (outlook === "reaching-limit")
      return left == null
        ? ["At risk", `the warning for ${limit} still stands${unfamiliar}`, true]
        : [duration(left), `to ${limit}${unfamiliar}`, true];
    if (forecast.limit == null) return [withUnits(forecast.value.at(-1), units), `expected in ${horizon}${unfamiliar}`];
    const risk = forecast.risk >= 0.01 ? ` (${percent(forecast.risk)} risk)` : "";
    if (outlook === "watch") return ["Watch", `could reach ${limit} within ${horizon}${risk}${unfamiliar}`];
    if (outlook === "safe") return ["Safe", `for the next ${horizon}${unfamiliar}`];
    return ["Unknown", forecast.reason];
  }

  // A number that is not live must not be read as if it were.
  blank() {
    for (const selector of [".units", ".value-note", ".outlook", ".outlook-note", ".remarks"]) this.write(selector, "");
    this.write(".value", NONE);
  }

  draw(box, now, trend) {
    const { forecast, forecast_age_s: age, value } = now;
    const { history_s: history, history_is_set: isSet, step_s: step } = gateway.layout;
    this.horizon = forecast?.horizon_s.at(-1) ?? this.horizon;
    // Unless told how far back to go, a young trend is stretched, so that the chart is not mostly empty.
    const past = isSet ? history : Math.min(history, Math.max(-(trend[0]?.[0] ?? 0), this.horizon, 30));
    const pieces = stretches(
      trend.filter(([time]) => time >= -past),
      step,
      this.point.lifetime_s,
    );
    if (!this.point.watched) return drawSparkline(this.svg, box, pieces, past);
    const ahead = forecastRows(forecast, -age).filter(([time]) => time > 0);
    drawChart(this.svg, box, {
      axis: aroundNow(past, this.horizon),
      pieces,
      units: this.point.units,
      forecast: ahead.length ? [[0, value, value, value], ...ahead] : [],
      limits: withLimitOf(forecast, now.limits),
      moments: this.horizon ? [[0, ""]] : [],
      dot: value == null ? null : [0, value],
      crossing:
        now.outlook === "reaching-limit" && now.time_to_limit_s > 0 ? [now.time_to_limit_s, forecast.limit] : null,
    });
  }
}
