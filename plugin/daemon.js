// The one connection to Creel's daemon, which is started again when it is gone.
import { execFile } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { dialRemote } from "./remote.js";

/** @import { Local, News, Remote, Response } from "./types.js" */
/** @typedef {{ resolve(response: Response): void, reject(error: Error): void, timer: NodeJS.Timeout }} Pending */

const ANSWER_TIMEOUT_MS = 12_000;
const START_TIMEOUT_MS = 20_000;
/** A daemon that dies this often on one request will not get through it. */
const MAX_ATTEMPTS = 3;
const FIRST_RECONNECT_MS = 250;
/** `creel status` waits three seconds for this machine's Gateway, and for no other. */
const MAX_RECONNECT_MS = { local: 2000, remote: 10_000 };
/** Proxies close a silent connection, and so does the daemon. */
const HEARTBEAT_MS = 25_000;
/** Reports kept for a daemon that is away. */
const MAX_BACKLOG = 1000;
/** What is kept for a daemon that has stalled: two of the largest calls. */
const MAX_UNSENT_BYTES = 64 << 20;
/** The longest address of a Unix socket. */
const MAX_ADDRESS_BYTES = 103;

/** The connection broke, so the request may be sent again. */
export class Lost extends Error {}

export class Daemon {
  /** @type {net.Socket | undefined} */
  #socket;
  /** @type {Promise<void> | undefined} */
  #connecting;
  /** @type {Map<number, Pending>} */
  #pending = new Map();
  /** @type {string[]} */
  #backlog = [];
  /** @type {NodeJS.Timeout | undefined} */
  #reconnection;
  #reconnectMs = FIRST_RECONNECT_MS;
  #lastNumber = 0;
  #services = 0;

  /**
   * @param {Local | Remote} creel
   * @param {() => object[]} introductions Reports with which each connection on this machine starts.
   * @param {(news: News) => void} hear Takes what the daemon says unasked.
   */
  constructor(creel, introductions, hear) {
    this.hear = hear;
    this.creel = creel;
    this.introductions = introductions;
  }

  /**
   * Connects and makes an attempt, and another if the connection is lost. Only for a request that may be sent twice.
   * @template T
   * @param {boolean} mayStart
   * @param {() => Promise<T>} attempt
   * @returns {Promise<T>}
   */
  async retrying(mayStart, attempt) {
    for (let count = 1; ; count++) {
      if (!this.#socket) await this.connect(mayStart);
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Lost) || count >= MAX_ATTEMPTS) throw error;
      }
    }
  }

  /**
   * Sends a request on an open connection. `response` fails with `Lost` if the daemon goes first.
   * @param {object} request
   * @returns {{ number: number, response: Promise<Response> }}
   */
  ask(request, patienceMs = ANSWER_TIMEOUT_MS) {
    const number = ++this.#lastNumber;
    const line = toLine(number, request);
    /** @type {Promise<Response>} */
    const response = new Promise((resolve, reject) => {
      if (!this.#socket) return reject(new Lost("the connection closed"));
      const giveUp = () => {
        if (!this.#pending.delete(number)) return;
        reject(new Error("it is running but does not answer"));
        // A network can lose a connection without a word.
        if (!("binary" in this.creel) || (this.#socket?.writableLength ?? 0) > MAX_UNSENT_BYTES)
          this.#socket?.destroy();
      };
      // If it was this process that stalled, the answer is already waiting to be read.
      const timer = setTimeout(() => setImmediate(giveUp), patienceMs);
      this.#pending.set(number, { resolve, reject, timer });
      this.#socket.write(line);
    });
    return { number, response };
  }

  close() {
    this.#socket?.end();
  }

  /**
   * Sends a report that needs no answer, now or when the daemon is back.
   * @param {object} request
   */
  tell(request) {
    const line = toLine(0, request);
    if (this.#socket) return void this.#socket.write(line);
    if (this.#backlog.push(line) > MAX_BACKLOG) this.#backlog.shift();
    this.connect(false).catch(() => {});
  }

  /**
   * Counts the running plugin services. While there is one, the daemon knows that the hooks are live.
   * @param {1 | -1} change
   */
  countService(change) {
    this.#services = Math.max(0, this.#services + change);
    if (this.#socket) this.#checkIn();
    else if (this.#services > 0) this.connect(true).catch(() => this.#reconnectLater());
    return this.#services;
  }

  /**
   * @param {boolean} mayStart Whether to start a daemon if there is none.
   * @returns {Promise<void>}
   */
  async connect(mayStart) {
    while (this.#connecting) await this.#connecting.catch(() => {});
    if (this.#socket) return;
    const attempt = this.#dial().catch(async (/** @type {Error} */ error) => {
      if (!mayStart || !("binary" in this.creel)) throw error;
      await start(this.creel);
      await this.#dial();
    });
    this.#connecting = attempt.finally(() => (this.#connecting = undefined));
    await this.#connecting;
  }

  /** @returns {Promise<void>} */
  async #dial() {
    const socket = await ("binary" in this.creel ? dialLocal(this.creel) : dialRemote(this.creel));
    let unread = "";
    socket.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
      // Only the new text is searched, as a masked result may come in hundreds of pieces.
      const lines = text.split("\n");
      lines[0] = unread + lines[0];
      unread = lines.pop() ?? "";
      try {
        for (const line of lines) this.#receive(line);
      } catch {
        // An error in a socket's handler would end the Gateway.
        socket.destroy();
      }
    });
    // Only a pending request's timer keeps the process alive.
    socket.once("close", () => this.#lose()).unref();
    this.#socket = socket;
    this.#checkIn();
    if ("binary" in this.creel) this.#introduce();
    else {
      const heartbeat = setInterval(() => socket.write(toLine(0, "alive")), HEARTBEAT_MS).unref();
      socket.once("close", () => clearInterval(heartbeat));
    }
    for (const line of this.#backlog.splice(0)) socket.write(line);
  }

  #introduce() {
    // Commands inherit these, and the daemon masks the secrets among them in what commands print.
    const variables = Object.entries(process.env).map(([name, value]) => `${name}=${value}`);
    this.tell({ environment: variables.join("\n") });
    for (const report of this.introductions()) this.tell(report);
  }

  /** @param {string} line */
  #receive(line) {
    const space = line.indexOf(" ");
    const number = Number(line.slice(0, space));
    if (number === 0) return this.hear(JSON.parse(line.slice(space + 1)));
    const pending = this.#pending.get(number);
    if (!pending) return;
    /** @type {Response} */
    const response = JSON.parse(line.slice(space + 1));
    clearTimeout(pending.timer);
    this.#reconnectMs = FIRST_RECONNECT_MS;
    if (response.held) {
      const overdue = () => {
        this.#pending.delete(number);
        pending.resolve({ refusal: `Creel is still holding this call (hold ${response.held}).` });
      };
      pending.timer = setTimeout(overdue, MAX_HOLD_MS);
    } else {
      this.#pending.delete(number);
      pending.resolve(response);
    }
  }

  #lose() {
    this.#socket = undefined;
    for (const { reject, timer } of this.#pending.values()) {
      clearTimeout(timer);
      reject(new Lost("the connection closed"));
    }
    this.#pending.clear();
    this.#reconnectLater();
  }

  /** A daemon that the owner stopped stays stopped until a call needs it. */
  #reconnectLater() {
    clearTimeout(this.#reconnection);
    if (this.#services === 0) return;
    const reconnect = () => this.connect(false).catch(() => this.#reconnectLater());
    this.#reconnection = setTimeout(reconnect, this.#reconnectMs).unref();
    this.#reconnectMs = Math.min(2 * this.#reconnectMs, MAX_RECONNECT_MS["binary" in this.creel ? "local" : "remote"]);
  }

  #checkIn() {
    const version = "version" in this.creel ? this.creel.version : undefined;
    this.#socket?.write(toLine(0, { check_in: { pid: process.pid, active: this.#services > 0, version } }));
  }
}

/**
 * @param {Local} creel
 * @returns {Promise<void>}
 */
function start({ binary, home }) {
  const options = { env: { ...process.env, CREEL_HOME: home }, timeout: START_TIMEOUT_MS };
  return new Promise((resolve, reject) => {
    execFile(binary, ["start"], options, (error, _, stderr) => {
      if (error) reject(new Error(stderr.trim() || `cannot run ${binary} (${error.code ?? error.signal})`));
      else resolve();
    });
  });
}

/** @param {Local} creel */
async function dialLocal({ home }) {
  const direct = path.join(home, "creel.sock");
  // A path too long for an address is reached through its open folder.
  const folder = Buffer.byteLength(direct) > MAX_ADDRESS_BYTES ? fs.openSync(home, "r") : undefined;
  const socket = net.connect(folder === undefined ? direct : `/proc/self/fd/${folder}/creel.sock`);
  try {
    await new Promise((resolve, reject) => socket.once("connect", resolve).on("error", reject));
    return socket;
  } finally {
    if (folder !== undefined) fs.closeSync(folder);
  }
}

/** The daemon ends a wait after five minutes, and OpenClaw aborts the turn after six. */
export const MAX_HOLD_MS = 315_000;

/**
 * @param {number} number
 * @param {object | string} request
 */
function toLine(number, request) {
  const json = JSON.stringify(request);
  if (!json.includes("\\ud")) return `${number} ${json}\n`;
  // Half of a surrogate pair is not text. Node itself writes it to a file or a command as U+FFFD.
  const mended = json.replace(/\\(?:ud[89a-f][0-9a-f]{2}|.)/g, (escape) => (escape.length > 2 ? "\uFFFD" : escape));
  return `${number} ${mended}\n`;
}
