// Devices on real Mosquitto and a pseudo-terminal: the rate of readings, the stop under load, and a year's plots.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import path from "node:path";
import readline from "node:readline";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../tests/support/creel.mjs";
import { mosquitto, mqttBoard, serialBoard } from "../tests/support/devices.mjs";
import { SETTINGS, count, median, ms, quantile, race, report, residentMb, timed } from "./measure.mjs";

const [RATE, BURST, STOPS, CALLERS] = [10_000, 200_000, 300, 4];
const SENSORS = ["soil", "soil2", "temperature", "humidity", "light", "conductivity", "wellbeing", "battery"];
const [HOUR_MS, YEAR_HOURS] = [3_600_000, 365 * 24];

export async function devices({ creel, home, workspace }) {
  const broker = await mosquitto(home);
  const [pump, lamp] = [await mqttBoard(broker), await serialBoard(home)];
  try {
    const links = `[[device.link]]\nmqtt = "${broker.url}"\ndrives = ["pump"]\n[[device.link]]\nserial = "${lamp.path}"\ndrives = ["light"]`;
    creel.configure(`${SETTINGS}[[device]]\nprofile = "plant"\nrates.pump = 20\n${links}\n`);
    await until("the links", async () => (await creel.lines("device"))[0].links.every(({ problem }) => !problem));
    const ask = asker(creel.home);
    await readings(creel, ask, pump);
    await stop(creel, ask, [broker.port, creel.home, workspace], { MQTT: pump, serial: lamp });
    await year(creel);
    ask.close();
  } finally {
    await creel.run("device", "clear");
    creel.configure(SETTINGS);
    for (const part of [pump, lamp, broker]) part.close();
  }
}

/** Asks the daemon over one open connection, as the plugin does. */
function asker(home) {
  const socket = net.connect(path.join(home, "creel.sock"));
  const lines = readline.createInterface({ input: socket })[Symbol.asyncIterator]();
  const ask = async (request) => {
    socket.write(`1 ${JSON.stringify(request)}\n`);
    return JSON.parse((await lines.next()).value.slice(2));
  };
  return Object.assign(ask, { close: () => socket.destroy() });
}

/** One reading in each message. They are counted in the history, so one that was dropped does not count. */
function publish(board, messages) {
  board.socket.cork();
  for (let sent = 0; sent < messages; sent++) board.send({ soil: 40 + (sent % 200) / 10 });
  board.socket.uncork();
}

async function kept(ask) {
  const { ok } = await ask({ device: { call: { tool: "plant_history", params: { hours: 1 }, by: "bench" } } });
  return ok.stats.soil?.count ?? 0;
}

async function readings(creel, ask, board) {
  // Mosquitto drops what a client has not taken, so only so much is ever on its way.
  const AHEAD = 900;
  const before = await kept(ask);
  const time = await timed(async () => {
    for (let sent = 0; sent < BURST; sent += AHEAD) {
      publish(board, Math.min(AHEAD, BURST - sent) - 1);
      board.send({ soil: 50, x: sent });
      const isTaken = async () =>
        (await ask({ device: "list" })).ok[0].sensors.some((one) => one.name === "x" && one.value === sent);
      while (!(await isTaken())) await sleep(1);
    }
  });
  assert.equal((await kept(ask)) - before, BURST);
  report("Readings a second, from Mosquitto into the history", count((BURST / time) * 1000), "10,000");
  report("Daemon after those", `${residentMb(creel.pid).toFixed(1)} MB`);
}

async function stop(creel, ask, where, boards) {
  const load = fork(import.meta.filename, ["--load", ...where]);
  try {
    await once(load, "message");
    const [before, started] = [await kept(ask), performance.now()];
    const times = { MQTT: [], serial: [] };
    for (let round = 0; round < STOPS; round++) {
      const sent = performance.now();
      const arrivals = Object.entries(boards).map(async ([name, board]) => {
        await once(board, "stop");
        times[name].push(performance.now() - sent);
      });
      const { ok } = await ask({ device: { stop: { reason: "bench", by: "bench" } } });
      assert.deepEqual(ok.warnings, []);
      await Promise.all(arrivals);
      await ask({ device: { clear: { by: "bench" } } });
      await sleep(20);
    }
    const seconds = (performance.now() - started) / 1000;
    load.send("count");
    const [calls] = await once(load, "message");
    report(
      "The load: readings and checked calls a second",
      `${count(((await kept(ask)) - before) / seconds)} and ${count(calls / seconds)}`,
    );
    for (const [name, own] of Object.entries(times))
      report(
        `Emergency stop to the board, ${name}, under that load`,
        `${ms(median(own))}, p99 ${ms(quantile(own, 0.99))}`,
        "under 10 ms",
      );
  } finally {
    load.kill();
  }
}

/** In a process of its own, so that it does not delay the timing. */
async function makeLoad(port, home, workspace) {
  const [board, started] = [await mqttBoard({ port: Number(port) }), performance.now()];
  board.acknowledges = false;
  let [sent, calls] = [0, 0];
  setInterval(() => {
    const due = Math.floor(((performance.now() - started) * RATE) / 1000);
    publish(board, due - sent);
    sent = due;
  }, 2);
  process.on("message", () => process.send(calls));
  process.send("ready");
  const call = { tool: "exec", params: { command: "git status" }, workspace };
  const keepCalling = async (ask) => {
    for (; ; calls++) assert.ok((await ask({ decide: { call } })).permit);
  };
  await Promise.all(Array.from({ length: CALLERS }, () => keepCalling(asker(home))));
}

/** The rows that a year of readings leaves, however often they came, with two doses and five refusals a day. */
async function year(creel) {
  const db = new DatabaseSync(path.join(creel.home, "devices.db"), { timeout: 5000 });
  const reading = db.prepare("INSERT OR IGNORE INTO readings VALUES ('plant', ?, ?, ?, 3600, ?, ?, ?)");
  const episode = db.prepare(
    "INSERT INTO episodes (device, time, kind, tool, text) VALUES ('plant', ?, ?, 'plant_water', ?)",
  );
  const now = Math.floor(Date.now() / HOUR_MS) * HOUR_MS;
  db.exec("BEGIN");
  for (let hour = 1; hour <= YEAR_HOURS; hour++) {
    const [time, value] = [now - hour * HOUR_MS, 45 + 15 * Math.sin(hour / 300) + (hour % 72) / 6];
    for (const sensor of SENSORS) reading.run(sensor, HOUR_MS, time, value * 3600, value - 2, value + 2);
    if (hour % 12 === 0) episode.run(time, "action", "water, amountMl 300: the soil is dry");
    if (hour % 5 === 0) episode.run(time, "refusal", "Not enough evidence yet.");
  }
  db.exec("COMMIT");
  db.close();
  const headers = { authorization: `Bearer ${(await creel.run("token", "create", "--role", "viewer")).stdout.trim()}` };
  const url = `${(await creel.status()).url}/devices?last=year`;
  let page;
  const [time] = await race(15, async () => (page = await (await fetch(url, { headers })).text()));
  assert.ok(SENSORS.every((sensor) => page.includes(`${sensor} went from`)));
  report(
    `A year of ${SENSORS.length} sensors, plotted`,
    `${ms(time)}, ${count(page.length / 1000)} kB`,
    "under 200 ms",
  );
}

if (process.argv[2] === "--load") await makeLoad(...process.argv.slice(3));
