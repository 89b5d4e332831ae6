// The tables of buses and models, the notices at the top, and the footer.

import { $, fillTable, row } from "./dom.js";
import { NONE, count, duration, number, percent, withUnits } from "./format.js";
import { gateway, pointOf } from "./gateway.js";

function busRows([name, bus]) {
  const heading = row(
    bus.connected ? "bus" : "bus fault",
    name,
    bus.connected ? `${percent(bus.load)} load` : `down: ${bus.problem ?? "not connected"}`,
  );
  heading.lastChild.colSpan = 7;
  const devices = Object.entries(bus.devices).map(([device, its]) => {
    const counts = [its.requests, its.timeouts, its.crc_errors, its.strays, its.missed_polls];
    const latency = its.online && its.latency_ms != null ? `${number(its.latency_ms, 1)} ms` : NONE;
    return row(its.online ? "" : "fault", device, its.online ? "answering" : "silent", latency, ...counts);
  });
  return [heading, ...devices];
}

function modelRow(model) {
  const errors = [model.error, model.no_change_error].map((error) =>
    withUnits(error && +error.toPrecision(2), pointOf(model.signal)?.units),
  );
  const name = model.benched ? `${model.model} (benched)` : model.model;
  return row(model.benched ? "fault" : "", model.signal, name, ...errors, percent(model.coverage), model.scored);
}

export function showHealth() {
  const { health, broker_connected: connected } = gateway.state;
  const waiting = health?.outbox.pending
    ? `; ${count(health.outbox.pending, "message")} will follow when it is back`
    : "";
  $("notice").hidden = connected;
  $("notice").textContent = connected ? "" : `The MQTT broker is not connected. No alarm goes out that way${waiting}.`;
  if (!health) return;
  const { buses, models, outbox, process, clock_synced: synced } = health;
  fillTable("buses", Object.entries(buses).flatMap(busRows));
  fillTable("models", models.slice(0, gateway.layout.points.length).map(modelRow));
  const facts = [
    connected && "Broker connected",
    outbox.dropped && `${count(outbox.dropped, "message")} dropped`,
    outbox.store_problem ?? `history ${(outbox.store_bytes / 1e6).toFixed(1)} MB`,
    !synced && "clock not synchronised",
    `up ${duration(process.uptime_s)}`,
    `edge-agent ${process.version}`,
  ];
  $("process").textContent = facts.filter(Boolean).join(" · ");
}
