// PostgreSQL, the replicas of a hub, and a line to them that can be cut.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { BINARY, Creel, until } from "./creel.mjs";

const SCRIPT = path.join(import.meta.dirname, "../../scripts/postgres");

export class Team {
  replicas = [];

  /** `options` are PostgreSQL's. */
  constructor(options = []) {
    this.options = options;
    this.folder = fs.mkdtempSync(path.join(os.tmpdir(), "creel-pg-"));
    const database = `postgres://creel@${encodeURIComponent(this.folder)}/postgres`;
    this.admin = new Creel({ HOME: this.folder, USER: "admin", CREEL_DATABASE: database });
  }

  async startDatabase() {
    this.database = spawn(SCRIPT, [this.folder, ...this.options], { stdio: "inherit" });
    await until("PostgreSQL", async () => (await this.admin.run("hub", "profile")).code === 0);
  }

  /** As a power cut would, but for the kernel's cache. */
  async crashDatabase() {
    this.database.kill("SIGQUIT");
    await once(this.database, "exit");
  }

  async startReplica(...args) {
    const listen = args.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"];
    const replica = spawn(BINARY, ["hub", "serve", ...listen, ...args], { env: this.admin.env });
    let said = "";
    replica.stderr.on("data", (text) => (said += text));
    replica.port = Number(await until("a replica", () => /listens on \S+:(\d+),/.exec(said)?.[1]));
    replica.url = `http://127.0.0.1:${replica.port}`;
    this.replicas.push(replica);
    return replica;
  }

  async killReplica(replica) {
    this.replicas = this.replicas.filter((other) => other !== replica);
    replica.kill("SIGKILL");
    await once(replica, "exit");
  }

  async hub(...args) {
    const { code, stdout, stderr } = await this.admin.run("hub", ...args);
    if (code !== 0) throw new Error(stderr + stdout);
    return stdout.trim();
  }

  lines(...args) {
    return this.admin.lines("hub", ...args);
  }

  async host(name) {
    return (await this.lines("hosts", name)).find((host) => host.name === name);
  }

  async setProfile(text, group = "default") {
    const file = path.join(this.folder, "profile.toml");
    fs.writeFileSync(file, text);
    return JSON.parse(await this.hub("profile", group, file, "--json")).version;
  }

  /** A load balancer for one host, which prefers the replica at that position. */
  async openLine(position) {
    const [sockets, line] = [new Set(), { isCut: false, heard: "" }];
    const server = net.createServer((near) => {
      const replica = this.replicas[position % this.replicas.length];
      if (line.isCut || !replica) return near.destroy();
      const far = net.connect(replica.port, "127.0.0.1");
      near.on("data", (bytes) => line.keeps && (line.heard += bytes));
      for (const [one, other] of [
        [near, far],
        [far, near],
      ]) {
        sockets.add(one);
        one.pipe(other);
        one.on("error", () => {}).on("close", () => other.destroy() && sockets.delete(one));
      }
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    line.url = `http://127.0.0.1:${server.address().port}`;
    line.cut = (isCut = true) => {
      line.isCut = isCut;
      for (const socket of sockets) socket.destroy();
    };
    return line;
  }

  async close() {
    await Promise.all(this.replicas.map((replica) => this.killReplica(replica)));
    await this.crashDatabase();
    fs.rmSync(this.folder, { recursive: true });
  }
}

/** Speaks to a daemon as the plugin does. */
export async function connectTo(creel) {
  const socket = net.connect(path.join(creel.home, "creel.sock"));
  await once(socket, "connect");
  let [unread, settle] = ["", () => {}];
  socket.on("data", (text) => {
    const lines = (unread + text).split("\n");
    unread = lines.pop();
    for (const reply of lines.map((line) => JSON.parse(line.slice(2)))) if (!reply.held) settle(reply);
  });
  const ask = (request) =>
    new Promise((resolve) => (settle = resolve) && socket.write(`1 ${JSON.stringify(request)}\n`));
  const workspace = path.join(creel.env.HOME, "project");
  const exec = (command, session = "agent:main:main") =>
    ask({ decide: { call: { tool: "exec", params: { command }, session, workspace } } });
  return { ask, exec, close: () => socket.destroy() };
}
