// Asks the gateway for its state once a second, and says so loudly when there is none.

import { showAlarms } from "./alarms.js";
import { Card } from "./cards.js";
import { trendOf } from "./chart.js";
import { $, arrange, ask } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { gateway } from "./gateway.js";
import { showHealth } from "./health.js";
import { showPast } from "./past.js";

let cards = [];
let trend = []; // rows of [at, ...cells]
let liveAt = Date.now();
let stalled = false;

function layOut(layout) {
  gateway.layout = layout;
  trend = [];
  cards = layout.points.map((point) => new Card(point));
  $("gateway").textContent = layout.gateway;
  $("others").replaceChildren(...cards.filter((card) => !card.point.watched).map((card) => card.element));
  $("not-shown").textContent = layout.not_shown ? `${count(layout.not_shown, "more signal")} in /metrics only.` : "";
}

function showCards() {
  const { points, alarms } = gateway.state;
  cards.forEach((card, index) => card.show(points[index]));
  const urgent = alarms
    .filter((alarm) => gateway.layout.kinds[alarm.kind].severity !== "fault")
    .map((alarm) => alarm.signal);
  const rank = (card) => urgent.indexOf(card.point.name) + 1 || Number.MAX_SAFE_INTEGER;
  arrange(
    $("watched"),
    cards
      .filter((card) => card.point.watched)
      .sort((a, b) => rank(a) - rank(b))
      .map((card) => card.element),
  );
}

function drawCharts() {
  const { at, points, unfinished } = gateway.state;
  const boxes = cards.map((card) => card.svg.getBoundingClientRect());
  cards.forEach((card, index) => {
    const box = boxes[index];
    if (!box.width || box.bottom < -innerHeight || box.top > 3 * innerHeight) return;
    const rows = trend.map((row) => [row[0] - at, row[index + 1]]).filter(([time]) => time < 0);
    const since = (rows.at(-1)?.[0] ?? 0) / 2;
    card.draw(box, points[index], trendOf([...rows, [since, unfinished[index]], [0, points[index].value]]));
  });
}

function showFreshness() {
  const silence = Math.abs(Date.now() - liveAt) / 1000; // performance.now() can stand still while a phone sleeps
  const stale = silence > (gateway.layout?.stale_s ?? 5) || gateway.state?.alive === false;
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
  const [asked, first] = [Date.now(), !gateway.layout];
  const query = { run: gateway.layout?.run ?? "", after: trend.at(-1)?.[0] ?? 0 };
  const { layout, state, trend: rows } = await ask("state", query, { signal: AbortSignal.timeout(15000) });
  if (layout) layOut(layout);
  gateway.state = state;
  trend = [...trend, ...rows].filter(([at]) => state.at - at <= gateway.layout.history_s);
  if (first) showPast();
  if (!state.alive) return;
  showAlarms();
  showCards();
  showHealth();
  drawCharts();
  liveAt = asked; // last, so that a page which fails to draw goes stale
}

async function keepRefreshing() {
  try {
    await refresh();
    stalled = gateway.state?.alive === false;
  } catch (error) {
    stalled = false;
    console.warn(error);
  }
  setTimeout(keepRefreshing, 1000);
  showFreshness();
}

keepRefreshing();
setInterval(showFreshness, 500);
addEventListener("resize", () => gateway.state && drawCharts());
addEventListener("hashchange", () => gateway.state && (showPast(), drawCharts()));
document.addEventListener("visibilitychange", showFreshness);
