// Asks the gateway for its state once a second. Every text from it goes in through textContent, never as markup.

import { Card, toneOf } from "./cards.js";
import { NONE, clock, duration, number, percent, withUnits } from "./format.js";

const $ = (id) => document.getElementById(id);

let layout = null;
let state = null;
let cards = [];
let trend = []; // rows of [at, ...values]
let liveAt = Date.now();
let stalled = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const row = (className, ...cells) => element("tr", className, ...cells.map((cell) => element("td", "", cell)));
const count = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

function layOut(fresh) {
  layout = fresh;
  trend = [];
  cards = layout.points.map((point) => new Card(point));
  $("gateway").textContent = layout.gateway;
  $("watched").replaceChildren(...cards.filter((card) => card.point.watched).map((card) => card.element));
  $("others").replaceChildren(...cards.filter((card) => !card.point.watched).map((card) => card.element));
  $("not-shown").textContent = layout.not_shown ? `${count(layout.not_shown, "more signal")} in /metrics only.` : "";
}

function showAlarms() {
  const missing = state.points.filter((point) => point.value == null).length;
  const calm = missing ? `No alarms, ${count(missing, "value")} missing` : "No alarms";
  $("summary").textContent = state.active_alarms ? count(state.active_alarms, "alarm") : calm;
  $("summary").className = toneOf(state.alarms.filter((alarm) => alarm.active).map((alarm) => alarm.kind));
  $("alarms").replaceChildren(...state.alarms.filter((alarm) => alarm.active).map(alarmItem));
  $("quiet").replaceChildren(...state.alarms.filter((alarm) => !alarm.active).map(quietRow));
}

const messageOf = (alarm) => (alarm.message.includes(alarm.signal) ? alarm.message : `${alarm.signal}: ${alarm.message}`);

// The message is as of when it was raised, so it is marked as past: the card has the present figure.
function alarmItem(alarm) {
  const when = alarm.change === "raised" ? `At ${clock(alarm.time)}` : "When raised";
  const texts = [alarm.kind.replaceAll("-", " "), `${when}: ${messageOf(alarm)}`, alarm.acknowledged ? "acknowledged" : ""];
  const className = `${toneOf([alarm.kind])} ${alarm.acknowledged ? "acknowledged" : "unacknowledged"}`;
  return element("li", className, ...texts.map((text) => element("span", "", text)));
}

function quietRow(alarm) {
  const status = alarm.shelved_until ? `shelved until ${clock(alarm.shelved_until)}` : `${alarm.change} ${clock(alarm.time)}`;
  return row("", alarm.signal, alarm.kind.replaceAll("-", " "), status);
}

function busRows([name, bus]) {
  const heading = row(bus.connected ? "bus" : "bus fault", name, bus.connected ? `${percent(bus.load)} load` : `down: ${bus.problem ?? "not connected"}`);
  heading.lastChild.colSpan = 7;
  const devices = Object.entries(bus.devices).map(([device, its]) => {
    const counts = [its.requests, its.timeouts, its.crc_errors, its.strays, its.missed_polls];
    const latency = its.online && its.latency_ms != null ? `${number(its.latency_ms, 1)} ms` : NONE;
    return row(its.online ? "" : "fault", device, its.online ? "answering" : "silent", latency, ...counts);
  });
  return [heading, ...devices];
}

function modelRow(model) {
  const units = layout.points.find((point) => point.name === model.signal)?.units;
  const errors = [model.error, model.no_change_error].map((error) => withUnits(error && +error.toPrecision(2), units));
  const name = model.benched ? `${model.model} (benched)` : model.model;
  return row(model.benched ? "fault" : "", model.signal, name, ...errors, percent(model.coverage), model.scored);
}

function showHealth({ buses, models, outbox, process, clock_synced }) {
  $("buses").replaceChildren(...Object.entries(buses).flatMap(busRows));
  $("models").replaceChildren(...models.slice(0, cards.length).map(modelRow));
  const facts = [
    outbox.connected ? "Broker connected" : `Broker not connected, ${count(outbox.pending, "message")} waiting`,
    outbox.dropped && `${outbox.dropped} dropped`,
    outbox.store_problem ?? `history ${(outbox.store_bytes / 1e6).toFixed(1)} MB`,
    !clock_synced && "clock not synchronised",
    `up ${duration(process.uptime_s)}`,
    `edge-agent ${process.version}`,
  ];
  $("process").textContent = facts.filter(Boolean).join(" · ");
}

function trendOf(index) {
  const points = trend.flatMap((values, place) => {
    const point = [values[0] - state.at, values[index + 1]];
    const gap = (trend[place + 1]?.[0] ?? state.at) - values[0] > 2 * layout.step_s + layout.stale_s;
    return gap ? [point, [point[0], null]] : [point];
  });
  return [...points.filter(([time]) => time < 0), [0, state.points[index].value]];
}

function drawCharts() {
  const boxes = cards.map((card) => card.svg.getBoundingClientRect());
  cards.forEach((card, index) => {
    const near = boxes[index].bottom > -innerHeight && boxes[index].top < 3 * innerHeight;
    if (near) card.draw(boxes[index], state.points[index], trendOf(index), layout.history_s);
  });
}

function showFreshness() {
  const silence = Math.abs(Date.now() - liveAt) / 1000; // performance.now() can stand still while a phone sleeps
  const stale = silence > (layout?.stale_s ?? 5) || state?.alive === false;
  document.body.classList.toggle("stale", stale);
  $("stale").hidden = !stale;
  const problem = stalled ? "The gateway answers, but has stopped working." : "The gateway does not answer.";
  $("stale-reason").textContent = `${problem} Nothing new for ${duration(silence)}.`;
  $("updated").textContent = `${stale ? "Last live at" : "Live ·"} ${clock(liveAt)}`;
  if (stale) {
    $("summary").textContent = "Alarms unknown";
    cards.forEach((card) => card.blank());
  }
  document.title = `${stale ? "NO LIVE DATA" : $("summary").textContent} · ${$("gateway").textContent}`;
}

async function refresh() {
  const asked = Date.now();
  const query = new URLSearchParams({ run: layout?.run ?? "", after: trend.at(-1)?.[0] ?? 0 });
  const response = await fetch(`state?${query}`, { signal: AbortSignal.timeout(15000) });
  if (response.status === 401) return location.reload();
  const update = await response.json();
  if (update.layout) layOut(update.layout);
  state = update.state;
  trend = [...trend, ...update.trend].filter(([at]) => state.at - at <= layout.history_s);
  if (!state.alive) return;
  showAlarms();
  cards.forEach((card, index) => card.show(state.points[index]));
  if (state.health) showHealth(state.health);
  drawCharts();
  liveAt = asked; // last, so that a page which fails to draw goes stale
}

async function keepRefreshing() {
  try {
    await refresh();
    stalled = state?.alive === false;
  } catch (error) {
    stalled = false;
    console.warn(error);
  }
  setTimeout(keepRefreshing, 1000);
  showFreshness();
}

keepRefreshing();
setInterval(showFreshness, 500);
addEventListener("resize", () => state && drawCharts());
document.addEventListener("visibilitychange", showFreshness);
