// Hardware's side of a device: real Mosquitto on loopback, a pseudo-terminal, and a board on either.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import readline from "node:readline";
import { until } from "./creel.mjs";

const TOPIC = "smartplant/plant";
const [CONNECT, PUBLISH, SUBSCRIBE, SUBACK] = [0x10, 0x30, 0x82, 0x90];

/** Gives `{ url, port, close }`. Its settings go into `folder`. */
export async function mosquitto(folder) {
  const probe = net.createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await new Promise((resolve) => probe.close(resolve));
  const settings = path.join(folder, `mosquitto-${port}.conf`);
  fs.writeFileSync(settings, `listener ${port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n`);
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/opt/homebrew/sbin` };
  const broker = spawn("mosquitto", ["-c", settings], { env, stdio: "ignore" });
  const reach = (resolve) => {
    const socket = net.connect(port, "127.0.0.1", () => resolve(socket.destroy()));
    socket.on("error", () => resolve(null));
  };
  await until("Mosquitto", () => new Promise(reach));
  return { url: `mqtt://127.0.0.1:${port}`, port, close: () => broker.kill() };
}

/** It emits each `command` and `stop`, keeps them in `commands` and `stops`, and acknowledges them while `acknowledges`. */
class Board extends EventEmitter {
  commands = [];
  stops = [];
  acknowledges = true;

  /** `write` takes the last part of a topic, and a text. */
  constructor(write, close) {
    super();
    Object.assign(this, { write, close });
  }

  send(readings) {
    return this.write("state", JSON.stringify(readings));
  }

  hear(text) {
    const message = JSON.parse(text);
    if (!message.id) return;
    (message.stop ? this.stops : this.commands).push(message);
    this.emit(message.stop ? "stop" : "command", message);
    if (this.acknowledges) this.write("ack", JSON.stringify({ ack: message.id }));
  }
}

/** A board on a serial line, whose other end is at its `path`, in `folder`. */
export async function serialBoard(folder) {
  const link = path.join(fs.mkdtempSync(path.join(folder, "serial-")), "tty");
  const socat = spawn("socat", [`PTY,link=${link},rawer`, "STDIO"], { stdio: ["pipe", "pipe", "ignore"] });
  const board = new Board(
    (_, text) => socat.stdin.write(`${text}\r\n`),
    () => socat.kill(),
  );
  socat.stdin.on("error", () => {});
  readline.createInterface({ input: socat.stdout }).on("line", (line) => board.hear(line));
  await until("the pseudo-terminal", () => fs.existsSync(link));
  return Object.assign(board, { path: link });
}

/** A board that speaks as much MQTT 3.1.1 as firmware needs. */
export async function mqttBoard({ port }, topic = TOPIC) {
  const socket = net.connect({ host: "127.0.0.1", port, noDelay: true });
  const publish = (end, text) => socket.write(packet(PUBLISH, field(`${topic}/${end}`), Buffer.from(text)));
  const board = Object.assign(new Board(publish, () => socket.destroy()), { socket });
  let unread = Buffer.alloc(0);
  socket.on("error", () => {});
  socket.on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    for (let next; (next = split(unread)); unread = next.rest) {
      if (unread[0] === SUBACK) board.emit("ready");
      if (unread[0] === PUBLISH) board.hear(next.body.toString("utf8", 2 + next.body.readUInt16BE()));
    }
  });
  socket.write(packet(CONNECT, field("MQTT"), Buffer.from([4, 2, 0, 0]), field("")));
  socket.write(packet(SUBSCRIBE, Buffer.from([0, 1]), field(`${topic}/command`), Buffer.from([0])));
  await once(board, "ready");
  return board;
}

const field = (text) => Buffer.concat([Buffer.from([0, Buffer.byteLength(text)]), Buffer.from(text)]);

/** Packets here are under 16 KiB, so a length has two bytes at most. */
function packet(kind, ...parts) {
  const body = Buffer.concat(parts);
  const length = body.length < 128 ? [body.length] : [body.length | 128, body.length >> 7];
  return Buffer.concat([Buffer.from([kind, ...length]), body]);
}

function split(bytes) {
  const [start, length] = bytes[1] < 128 ? [2, bytes[1]] : [3, (bytes[1] & 127) + (bytes[2] << 7)];
  if (bytes.length < start + length) return null;
  return { body: bytes.subarray(start, start + length), rest: bytes.subarray(start + length) };
}
