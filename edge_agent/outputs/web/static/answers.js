// The dialogs that send commands. They are the commands of MQTT, and the gateway's reply is shown as it comes.

import { $, ask, button, element, fillTable, row, write } from "./dom.js";
import { clock, fieldTime, seconds, withUnits } from "./format.js";
import { gateway, pointOf, titleOf } from "./gateway.js";

async function send(form, verb, command) {
  localStorage.setItem("name", form.by.value);
  const body = JSON.stringify({ ...command, by: form.by.value.trim() });
  const reply = await ask(
    `command/${verb}`,
    {},
    { method: "POST", headers: { "Content-Type": "application/json" }, body },
  ).catch((error) => ({
    ok: false,
    message: `The gateway did not answer, so this may not have been done. ${error.message}`,
  }));
  write(form, ".reply", reply.message);
  form.querySelector(".reply").classList.toggle("refused", !reply.ok);
  return reply;
}

function open(id, heading, submit) {
  const form = $(id).querySelector("form");
  form.reset();
  form.by.value = localStorage.getItem("name") ?? "";
  write(form, "h2", heading);
  write(form, ".reply", "");
  form.querySelector(".cancel").onclick = () => $(id).close();
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(form, event.submitter);
  };
  $(id).showModal();
  return form;
}

function askAbout(alarm, action, verb, fields) {
  const form = open("answer", `${alarm.signal}: ${titleOf(alarm.kind).toLowerCase()}`, async () => {
    const command = { signal: alarm.signal, kind: alarm.kind, note: form.note.value.trim() || null, ...fields(form) };
    if ((await send(form, verb, command)).ok) $("answer").close();
  });
  form.duration.closest("label").hidden = action !== "Shelve";
  write(form, ".submit", action);
}

export const askAcknowledge = (alarm) =>
  askAbout(alarm, "Acknowledge", "acknowledge", () => ({ occurrence: alarm.occurrence }));

export const askShelve = (alarm) =>
  askAbout(alarm, "Shelve", "shelve", (form) => ({ duration_s: +form.duration.value }));

export const askUnshelve = (alarm) => askAbout(alarm, "Unshelve", "shelve", () => ({ duration_s: 0 }));

export function askLabValue(signal) {
  const { units, held_lab_value: held } = pointOf(signal);
  let exactTime = null; // the field shows only minutes, and a correction must name the very time of its value
  let corrected = null; // the time of the value that is being corrected

  const offerConfirm = (offered) => (form.confirm.hidden = form.discard.hidden = !offered);

  function fill(lab) {
    corrected = lab?.time;
    exactTime = corrected ?? new Date(gateway.state.time * 1000).toISOString();
    form.value.value = lab?.value ?? "";
    form.time.value = fieldTime(seconds(exactTime));
    offerConfirm(false);
  }

  async function enter(value, confirm = false) {
    if (!form.by.reportValidity()) return;
    const time = exactTime ?? new Date(form.time.value).toISOString();
    const reply = await send(form, "lab-value", { signal, value, time, confirm });
    if (reply.ok && corrected && corrected !== time)
      await send(form, "lab-value", { signal, value: null, time: corrected });
    if (reply.ok) fill();
    offerConfirm(reply.held);
    await list();
  }

  function labRow(lab) {
    const correct = button("Correct", () => {
      fill(lab);
      form.value.select();
    });
    const takeBack = button("Take back", () => {
      fill(lab);
      enter(null);
    });
    return row(
      "",
      clock(lab.time),
      withUnits(lab.value, units),
      lab.by ?? "",
      element("span", "buttons", correct, takeBack),
    );
  }

  async function list() {
    const labs = await ask("lab-values", { signal }).catch(() => []);
    fillTable("lab-values", labs.map(labRow));
  }

  const form = open("lab", `Lab value for ${signal}`, (_, pressed) =>
    enter(form.value.valueAsNumber, pressed === form.confirm),
  );
  write(form, ".lab-units", units && ` in ${units}`);
  form.time.oninput = () => (exactTime = null);
  form.value.oninput = () => offerConfirm(false);
  form.discard.onclick = () => enter(null);
  fill(held);
  offerConfirm(held);
  if (held) write(form, ".reply", "This value is far from the estimate, so it is not used yet. Check it.");
  fillTable("lab-values", []);
  list();
}
