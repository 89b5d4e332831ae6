// Scales and their ticks. A time axis is a function of the plot's left and right edge, and of the font size.

import { dayOf, duration, exactDuration } from "./format.js";

const DAY = 86400;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY];
const LEAST_FUTURE = 0.25; // of the width

export const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

function multiples(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10, 20].map((factor) => factor * power).find((step) => step >= rough);
}

const timeStep = (rough) => TIME_STEPS.find((step) => step >= rough) ?? DAY * Math.ceil(rough / DAY);

export function valueTicks(low, high, most) {
  return multiples(low, high, roundStep((high - low) / most)).map((value) => {
    const plain = +value.toPrecision(12);
    return [value, Math.abs(plain) >= 1e9 ? plain.toExponential() : `${plain}`];
  });
}

// Seconds from now. Beside a long past, the future has a scale of its own, so that it stays readable.
export const aroundNow = (past, future) => (left, right, rem) => {
  const now = right - (right - left) * (future && Math.max(future / (past + future), LEAST_FUTURE));
  const [before, after] = [scale(-past, 0, left, now), scale(0, future || 1, now, right)];
  const side = (span, width, sign) =>
    multiples(1, span, timeStep((span * 5.5 * rem) / width)).map((time) => [
      sign * time,
      `${sign < 0 ? "−" : "+"}${(time < 120 ? duration : exactDuration)(time)}`,
    ]);
  const ahead = future ? side(future, Math.max(right - now, 5.5 * rem), 1) : [];
  return {
    x: (time) => (time < 0 ? before : after)(time),
    ticks: [[0, "now"], ...side(past, now - left, -1).reverse(), ...ahead.reverse()],
  };
};

// Unix seconds, labelled in the browser's time zone.
export const byClock = (since, until) => (left, right, rem) => {
  const step = timeStep(((until - since) * 5.2 * rem) / (right - left));
  const offset = (time) => new Date(time * 1000).getTimezoneOffset() * 60;
  const ticks = multiples(since - offset(since), until - offset(until), step).map((local) => {
    const time = local + offset(local + offset(local));
    const date = new Date(time * 1000);
    const weekday = until - since >= DAY ? { weekday: "short" } : {};
    const parts = {
      ...weekday,
      hour: "2-digit",
      minute: "2-digit",
      second: step < 60 ? "2-digit" : undefined,
      hourCycle: "h23",
    };
    const year = until - since > 360 * DAY ? ` ${date.getFullYear()}` : "";
    return [time, local % DAY ? date.toLocaleString([], parts) : dayOf(date) + year];
  });
  return { x: scale(since, until, left, right), ticks, timeAt: scale(left, right, since, until) };
};
