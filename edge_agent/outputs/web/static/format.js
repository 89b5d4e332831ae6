// Numbers and times as an operator reads them.

export const NONE = "—";

export function number(value, decimals = sensibleDecimals(value)) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  return size >= 1e9 || (size > 0 && size < 1e-4) ? value.toExponential(2) : value.toFixed(decimals);
}

// Four significant digits at most, and no trailing zeros.
export function sensibleDecimals(value) {
  if (!value) return 0;
  const most = Math.min(Math.max(3 - Math.floor(Math.log10(Math.abs(value))), 0), 6);
  return (value.toFixed(most).split(".")[1] ?? "").replace(/0+$/, "").length;
}

export const percent = (share) => (share == null ? NONE : `${Math.round(share * 100)}%`);

export const withUnits = (value, units) => (value == null ? NONE : `${number(value)} ${units ?? ""}`.trim());

// Rounds down, so that a countdown never promises more time than there is.
export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 360) / 10} h` : `${Math.floor(seconds / 86400)} days`;
}

// In two units, such as "9 min 5 s".
export function exactDuration(seconds) {
  const whole = Math.floor(seconds);
  const [large, small] =
    whole < 3600
      ? [
          [60, "min"],
          [1, "s"],
        ]
      : [
          [3600, "h"],
          [60, "min"],
        ];
  const parts = [
    [Math.floor(whole / large[0]), large[1]],
    [Math.floor((whole % large[0]) / small[0]), small[1]],
  ];
  return (
    parts
      .filter(([amount]) => amount)
      .map((part) => part.join(" "))
      .join(" ") || "0 s"
  );
}

export const count = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

export const seconds = (time) => Date.parse(time) / 1000;

export const dayOf = (date) => date.toLocaleDateString([], { day: "numeric", month: "short" });

export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${dayOf(date)} `;
  return day + date.toLocaleTimeString([], { hourCycle: "h23" });
}

// For a datetime-local field.
export function fieldTime(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}

export const sentence = (text) => (text ? text.replace(/[^.]$/, "$&.") : "");
