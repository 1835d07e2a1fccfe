// A daemon on an injected clock, with a plant: its sensors on Mosquitto, and its pump on a pseudo-terminal.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { BINARY, until } from "./creel.mjs";
import { mosquitto, mqttBoard, serialBoard } from "./devices.mjs";

export async function startGarden(creel, folder, settings = "") {
  const [broker, pump] = await Promise.all([mosquitto(folder), serialBoard(folder)]);
  const sensors = await mqttBoard(broker);
  creel.configure(`${settings}
[[device]]
profile = "plant"
rates = { pump = 5000 }
link = [{ mqtt = "${broker.url}" }, { serial = "${pump.path}", drives = ["pump"] }]
`);
  const clock = path.join(folder, "clock");
  const daemon = spawn(BINARY, ["serve"], { env: { ...creel.env, CREEL_CLOCK_FILE: clock }, stdio: "ignore" });
  const ended = once(daemon, "exit");
  await until("the daemon", async () => (await creel.status()).url);
  let [seconds, passes] = [0, 0];
  const gate = async () => (await creel.lines("gate")).find(({ name }) => name === "plant.water");

  /** Moves the clock on, and waits until so many sources say that the soil is dry. */
  async function pass(minutes, readings, sources) {
    fs.writeFileSync(`${clock}.new`, String((seconds += minutes * 60)));
    fs.renameSync(`${clock}.new`, clock);
    // A reading of its own tells when the others have come.
    const light = 1000 + ++passes;
    await until("the readings", async () => {
      sensors.send({ ...readings, light });
      const { stdout } = await creel.run("device", "call", "plant_status");
      return stdout.includes(String(light)) && (await gate()).evidence.sources.length === sources;
    });
  }

  async function close() {
    daemon.kill();
    await ended;
    for (const part of [sensors, pump, broker]) part.close();
  }
  return { pump, gate, pass, close, poured: () => pump.commands.map(({ amountMl }) => amountMl) };
}
