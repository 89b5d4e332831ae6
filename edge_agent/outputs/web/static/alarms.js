// The alarm bar, the summary above it, and the table of alarms that are shelved or wait for an acknowledgement.

import { askAcknowledge, askShelve, askUnshelve } from "./answers.js";
import { $, arrange, button, element, fillTable, fromTemplate, row, write } from "./dom.js";
import { clock, count, exactDuration, sentence, withUnits } from "./format.js";
import { gateway, pointOf, titleOf, toneOf } from "./gateway.js";

let items = new Map();
let quietShown = "";

export const messageOf = (alarm) =>
  alarm.message.startsWith(alarm.signal) ? alarm.message : `${alarm.signal}: ${alarm.message}`;

// The alarm's own message is as old as its raising, so the present figures are used where there are any.
function presentText(alarm) {
  const point = pointOf(alarm.signal);
  const { limit } = gateway.layout.kinds[alarm.kind];
  if (point?.value != null && point.limits[limit] != null) {
    return `${alarm.signal} is ${withUnits(point.value, point.units)}; the limit is ${withUnits(point.limits[limit], point.units)}`;
  }
  if (alarm.kind !== "early-warning") return messageOf(alarm);
  if (point?.forecast?.limit == null) return `When raised: ${messageOf(alarm)}`;
  const [left, target] = [point.time_to_limit_s, withUnits(point.forecast.limit, point.units)];
  return left >= 1
    ? `${alarm.signal} reaches ${target} in ${exactDuration(left)}`
    : `${alarm.signal} is ${withUnits(point.value, point.units)}; the limit is ${target}`;
}

function showItem(alarm) {
  const item = items.get(`${alarm.kind} ${alarm.signal}`) ?? fromTemplate("alarm");
  const { commands, kinds } = gateway.layout;
  const { advice, beyond } = (alarm.kind === "early-warning" && pointOf(alarm.signal)) || {};
  const status = alarm.acknowledged
    ? `acknowledged${alarm.by ? ` by ${alarm.by}` : ""}${alarm.note ? `: ${alarm.note}` : ""}`
    : `since ${clock(alarm.time)}`;
  item.className = `${toneOf([alarm.kind])} ${alarm.acknowledged ? "acknowledged" : "unacknowledged"}`;
  write(item, ".kind", alarm.kind.replaceAll("-", " "));
  write(item, ".message", presentText(alarm));
  write(item, ".action", sentence(advice ?? (beyond ? "" : kinds[alarm.kind].action)));
  write(item, ".status", status);
  Object.assign(item.querySelector(".acknowledge"), {
    hidden: !commands || alarm.acknowledged,
    onclick: () => askAcknowledge(alarm),
  });
  Object.assign(item.querySelector(".shelve"), { hidden: !commands, onclick: () => askShelve(alarm) });
  return [`${alarm.kind} ${alarm.signal}`, item];
}

function quietRow(alarm) {
  const status = alarm.shelved_until
    ? `shelved until ${clock(alarm.shelved_until)}`
    : `${alarm.change} ${clock(alarm.time)}`;
  const buttons = [
    alarm.shelved_until && button("Unshelve", () => askUnshelve(alarm)),
    !alarm.acknowledged && button("Acknowledge", () => askAcknowledge(alarm)),
  ].filter((one) => one && gateway.layout.commands);
  const answer = [alarm.by, alarm.note].filter(Boolean).join(": ");
  return row("", alarm.signal, titleOf(alarm.kind), status, answer, element("span", "buttons", ...buttons));
}

export function showAlarms() {
  const { alarms, active_alarms: active, quiet_alarms: quiet, points } = gateway.state;
  const missing = points.filter((point) => point.value == null && !point.off).length;
  const shelved = quiet.filter((alarm) => alarm.shelved_until).length;
  const facts = [
    active ? count(active, "alarm") : "No alarms",
    shelved && `${shelved} shelved`,
    !active && missing && `${count(missing, "value")} missing`,
  ];
  $("summary").textContent = facts.filter(Boolean).join(", ");
  $("summary").className = toneOf(alarms.map((alarm) => alarm.kind));
  items = new Map(alarms.map(showItem));
  arrange($("alarms"), [...items.values()]);
  const shown = JSON.stringify([gateway.layout.run, quiet]);
  if (shown !== quietShown) fillTable("quiet", quiet.map(quietRow));
  quietShown = shown;
}
