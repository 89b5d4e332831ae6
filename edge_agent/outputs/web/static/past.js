// The history, the list of incidents, and one incident. The address after # says which, so each can be bookmarked.

import { messageOf } from "./alarms.js";
import { forecastRows, withLimitOf } from "./chart.js";
import { $, ask, element, fillTable, row } from "./dom.js";
import { clock, count, exactDuration, fieldTime, seconds, sentence, withUnits } from "./format.js";
import { gateway, pointOf, titleOf, toneOf } from "./gateway.js";
import { pastChart, storedTrend } from "./past-chart.js";

const USUAL_SPAN = { history: 8 * 3600, incidents: 7 * 86400 };
const RETRY_MS = 5000;

let latest = null; // the request whose answer is still wanted

export function place() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: Object.hasOwn(LOADERS, view) ? view : "live", query: new URLSearchParams(query) };
}

const address = (view, query) => `#${view}?${new URLSearchParams(query)}`;

const choose = (view, [since, until]) =>
  (location.hash = address(view, { since: Math.floor(since), until: Math.ceil(until) }));

function spanOf({ view, query }) {
  const now = gateway.state.time;
  return query.has("since")
    ? [+query.get("since"), +query.get("until")]
    : [now - (+query.get("last") || USUAL_SPAN[view]), now];
}

const timeSpan = (incident) => [seconds(incident.began), incident.ended ? seconds(incident.ended) : gateway.state.time];

const isFault = (incident) => toneOf(incident.kinds) === "fault";

function outcome({ kinds, warned, reached, ended }) {
  const lead = seconds(reached) - seconds(warned);
  if (reached)
    return `${titleOf(kinds[0])}, ${lead > 0 ? `${exactDuration(lead)} after the warning` : "with no warning before"}`;
  return warned && ended ? "Warned of; the limit was not reached" : titleOf(kinds[0]);
}

function applyFilter() {
  const wanted = $("filter").value.trim().toLowerCase();
  for (const one of document.querySelectorAll("#history article, #incident-rows tr")) {
    one.hidden = !one.querySelector(".name").textContent.toLowerCase().includes(wanted);
  }
}

async function loadHistory(here) {
  const [since, until] = spanOf(here);
  const [series, { incidents }] = await Promise.all([
    ask("series", { since, until }),
    ask("incidents", { since, until }),
  ]);
  // Unless a span was chosen, a young history is stretched, so that the charts are not mostly empty.
  const first = Math.min(...Object.keys(series.cells).map((name) => storedTrend(series, name)[0]?.[0] ?? Infinity));
  const stored = Math.ceil(until - first + series.step_s);
  if (latest === here && !here.query.size && stored > 0 && stored < (until - since) / 2)
    location.replace(address("history", { last: stored }));
  return () => {
    const charts = gateway.layout.points.map(({ name }) => {
      const spans = incidents.filter((one) => one.signal === name).map((one) => [...timeSpan(one), toneOf(one.kinds)]);
      return pastChart(name, series, [since, until], { spans }, (span) => choose("history", span));
    });
    $("history").replaceChildren(...charts);
    if (series.whole)
      return "Drag across a chart to look closer. Shading marks an incident. The limits drawn are those in force now.";
    setTimeout(() => latest === here && showPast(), RETRY_MS);
    return "The gateway is still indexing its history, so parts are missing. This page fills in by itself.";
  };
}

function incidentRow(incident) {
  const [began, ended] = timeSpan(incident);
  const link = element("a", "", clock(incident.began));
  link.href = address("incident", { signal: incident.signal, id: incident.id, began });
  const names = incident.answered_by.map((name) => name || "someone unnamed").join(", ");
  const lasted = incident.ended ? exactDuration(ended - began) : "still stands";
  return row(
    toneOf(incident.kinds),
    link,
    element("span", "name", incident.signal),
    element("strong", "", outcome(incident)),
    lasted,
    names || "nobody",
  );
}

async function loadIncidents(here) {
  const [since, until] = spanOf(here);
  const { incidents, whole } = await ask("incidents", { since, until });
  return () => {
    fillTable("incident-rows", incidents.map(incidentRow));
    const faults = incidents.filter(isFault).length;
    const found = `${count(incidents.length, "incident")} in this span${faults ? `, ${faults} of them in sensors or the gateway` : ""}.`;
    return whole ? found : `Only the latest ${incidents.length} are listed. Choose a shorter span for the others.`;
  };
}

function forecastInWords(forecast, units) {
  if (!forecast) return "None is stored for that moment.";
  const [limit, ahead] = [withUnits(forecast.limit, units), exactDuration(forecast.horizon_s.at(-1))];
  const said =
    forecast.time_to_limit_s == null
      ? `${withUnits(forecast.value.at(-1), units)} in ${ahead}`
      : `${limit} in ${exactDuration(forecast.time_to_limit_s)}`;
  const advice =
    forecast.advice &&
    `Advice: hold ${forecast.advice.driver} at ${withUnits(forecast.advice.value, pointOf(forecast.advice.driver)?.units)} or less`;
  return [`At ${clock(forecast.time)}, ${forecast.model} expected ${said}`, forecast.cause, advice]
    .filter(Boolean)
    .map(sentence)
    .join(" ");
}

function extremeInWords(incident, series, units) {
  const [began, ended] = timeSpan(incident);
  const rows = storedTrend(series, incident.signal).filter(
    ([time]) => time >= began - series.step_s && time <= ended + series.step_s,
  );
  if (!rows.length || isFault(incident)) return "";
  return `It ran from ${withUnits(Math.min(...rows.map((one) => one[1])), units)} to ${withUnits(Math.max(...rows.map((one) => one[2])), units)}.`;
}

function transitionRow(alarm) {
  const change = alarm.change === "shelved" ? `shelved until ${clock(alarm.shelved_until)}` : alarm.change;
  const byHand = ["acknowledged", "shelved", "unshelved"].includes(alarm.change);
  return row(
    "",
    clock(alarm.time),
    `${alarm.kind.replaceAll("-", " ")} ${change}`,
    alarm.by ?? "",
    byHand ? (alarm.note ?? "") : messageOf(alarm),
  );
}

async function loadIncident({ query }) {
  const { incident, not_shown: notShown, forecast, state, names, series } = await ask("incident", query);
  return () => {
    const point = pointOf(incident.signal);
    const steps = Math.max(...Object.values(series.cells).map((cells) => cells.length), 1);
    const span = [series.start, series.start + steps * series.step_s];
    const answers = incident.transitions.filter((alarm) => ["acknowledged", "shelved"].includes(alarm.change));
    const answer = (alarm) =>
      sentence(
        `${alarm.by || "Someone unnamed"} ${alarm.change} it after ${exactDuration(seconds(alarm.time) - seconds(incident.began))}${alarm.note ? `: ${alarm.note}` : ""}`,
      );
    $("incident").className = toneOf(incident.kinds);
    $("incident-title").textContent = [incident.signal, clock(incident.began), state?.recipe]
      .filter(Boolean)
      .join(", ");
    $("incident-forecast").textContent = forecastInWords(forecast, point?.units);
    $("incident-forecast").parentElement.hidden = isFault(incident) || !(forecast || point?.forecast);
    $("incident-outcome").textContent =
      `${outcome(incident)}. ${extremeInWords(incident, series, point?.units)} ${incident.ended ? `It ended at ${clock(incident.ended)}.` : "It still stands."}`;
    $("incident-answers").textContent = answers.slice(0, 3).map(answer).join(" ") || "Nobody.";
    const shared = {
      left: 50,
      moments: [[seconds(incident.warned ?? incident.began), incident.warned ? "warning" : "alarm"]],
    };
    const own = { ...shared, spans: [[...timeSpan(incident), "quiet"]] };
    if (forecast && !isFault(incident)) own.forecast = forecastRows(forecast, seconds(forecast.time));
    own.limits = withLimitOf(forecast, state?.limits ?? point?.limits ?? {});
    const charts = names
      .filter((name) => series.cells[name])
      .map((name) =>
        pastChart(name, series, span, name === incident.signal ? own : shared, (chosen) => choose("history", chosen)),
      );
    $("incident-charts").replaceChildren(...charts);
    fillTable("transitions", incident.transitions.map(transitionRow));
    return notShown ? `${count(notShown, "later event")} not listed.` : "";
  };
}

const LOADERS = { history: loadHistory, incidents: loadIncidents, incident: loadIncident };

function showSpan(here) {
  const [since, until] = spanOf(here);
  [$("span").since.value, $("span").until.value] = [since, until].map(fieldTime);
  for (const link of $("span").querySelectorAll("a")) {
    link.href = address(here.view, { last: link.dataset.last });
    link.ariaCurrent = !here.query.has("since") && Math.round(until - since) === +link.dataset.last ? "true" : null;
  }
  $("earlier").onclick = () => choose(here.view, [2 * since - until, since]);
  $("later").onclick = () => choose(here.view, [until, 2 * until - since]);
  $("later").disabled = until >= gateway.state.time;
  $("span").onsubmit = (event) => {
    event.preventDefault();
    choose(here.view, [$("span").since.value, $("span").until.value].map(seconds));
  };
}

export async function showPast() {
  const here = (latest = place());
  const spanned = Object.hasOwn(USUAL_SPAN, here.view);
  for (const view of ["live", ...Object.keys(LOADERS)]) if (view !== here.view) $(view).hidden = true;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash.slice(1).startsWith(here.view) ? "page" : null;
  $("span").hidden = !spanned;
  $("past-note").textContent = here.view === "live" ? "" : "Reading the history…";
  if (here.view === "live") return ($("live").hidden = false);
  try {
    if (spanned) showSpan(here);
    const show = await LOADERS[here.view](here);
    if (latest !== here) return;
    $("past-note").textContent = show();
    $(here.view).hidden = false;
    applyFilter();
  } catch (error) {
    if (latest !== here) return;
    $(here.view).hidden = true;
    $("past-note").textContent = `That cannot be shown. ${error.message}`;
  }
}

$("filter").oninput = applyFilter;
