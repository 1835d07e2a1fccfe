// A hub with 1,000 simulated hosts. They, the replica and PostgreSQL share this machine.
import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Team } from "../tests/support/team.mjs";
import { count, example, median, ms, report, residentMb, run, timed } from "./measure.mjs";

const HOSTS = 1000;
const ENTRIES = Number(process.env.CREEL_HUB_ENTRIES ?? 10_000_000);
/** What anyone would set on a server. Commits are synced as usual. */
const POSTGRES = ["shared_buffers=1GB", "max_wal_size=8GB"].flatMap((setting) => ["-c", setting]);
const PAGES = ["", "?q=host-5", "hosts/500", "approvals", "conversations", "profiles", "people", "record"];
const SEARCHES = ["grep", "handle_77x5", "part_1008.rs", "module_5/part_5.rs", "nowhere", "head grep"];

export async function hub() {
  const team = new Team(POSTGRES);
  await team.startDatabase();
  let hosts;
  try {
    const replica = await team.startReplica();
    const headers = { authorization: `Bearer ${await team.hub("people", "add", "bench", "--role", "admin")}` };
    const ask = async (place, form) => {
      const options = form && { method: "POST", body: new URLSearchParams(form) };
      const response = await fetch(`${replica.url}/${place}`, { headers, ...options });
      if (!response.ok) throw new Error(`${place}: ${await response.text()}`);
      return response.text();
    };
    const invites = [];
    while (invites.length < HOSTS)
      invites.push(/creel-invite-[\w-]+/.exec(await ask("invites", { group: "default" }))[0]);
    fs.writeFileSync(path.join(team.folder, "invites"), invites.join("\n"));
    const script = 'ulimit -n "$(ulimit -Hn)" && exec "$@"';
    hosts = spawn("bash", ["-c", script, "-", example("hosts"), path.join(team.folder, "invites")], {
      stdio: ["pipe", "pipe", "inherit"],
    });
    const answers = readline.createInterface(hosts.stdout)[Symbol.asyncIterator]();
    const step = async (line) => hosts.stdin.write(`${line}\n`) && Number((await answers.next()).value);
    await answers.next();

    const rate = async (each, batch) => `${count((HOSTS * each) / (await step(`send ${each} ${batch}`)))} a second`;
    report("Verified entries, 20 to a request", await rate(300, 20), "at least 20,000");
    report("One to a request", await rate(10, 1));
    report("Catching up, 500 to a request", await rate(Math.ceil(ENTRIES / HOSTS / 500) * 500 - 500, 500));
    report("20 to a request, when the hub is full", await rate(300, 20), "at least 20,000");

    const spreads = { profile: [], quarantine: [] };
    for (let round = 0; round < 6; round++) {
      await sleep(3000);
      let started = Date.now();
      const version = await team.setProfile(
        `[[rule]]\nname = "r${round}"\nverdict = "deny"\ncommand = "gh release create"\n`,
      );
      spreads.profile.push((await step(`await profile ${version}`)) - started);
      await sleep(3000);
      started = Date.now();
      await team.hub("quarantine", "--all", ...(round % 2 ? ["--lift"] : []));
      spreads.quarantine.push((await step(`await quarantine ${round % 2 === 0}`)) - started);
    }
    for (const [what, times] of Object.entries(spreads))
      report(
        `A ${what} at all ${count(HOSTS)} hosts: median, worst`,
        `${ms(median(times))}, ${ms(Math.max(...times))}`,
        "under 1 s",
      );

    const total = (await team.lines("hosts")).reduce((sum, host) => sum + host.entries, 0);
    const timeline = /conversations\/\d+\/\w+/.exec(await ask("conversations"))[0];
    for (const place of [...PAGES, timeline, ...SEARCHES.map((text) => `conversations?q=${text}`)]) {
      const times = [];
      while (times.length < 9) times.push(await timed(() => ask(place)));
      report(`/${place.slice(0, 36)}: median, first`, `${ms(median(times))}, ${ms(times[0])}`, "under 200 ms");
    }
    const bytes = Number(run("du", ["-sk", path.join(team.folder, "data/base")]).split("\t")[0]) * 1024;
    report(`On disk, for each of ${count(total)} entries`, `${count(bytes / total)} bytes`);
    report("The replica's memory", `${count(residentMb(replica.pid))} MB`);
  } finally {
    hosts?.kill();
    await team.close();
  }
}
