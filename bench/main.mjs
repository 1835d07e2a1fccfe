// Runs the named sections, or all, in a home of their own. `scripts/bench` builds and installs what they need.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { defaultCacheDir } from "../tests/rig/install.mjs";
import { Creel } from "../tests/support/creel.mjs";
import { check } from "./check.mjs";
import { pages } from "./console.mjs";
import { hook, load, verify } from "./daemon.mjs";
import { devices } from "./devices.mjs";
import { dispatch } from "./dispatch.mjs";
import { gateway } from "./gateway.mjs";
import { hub } from "./hub.mjs";
import { flow, intaris } from "./intaris.mjs";
import { mcp } from "./mcp.mjs";
import { CACHE, SETTINGS, run } from "./measure.mjs";
import { replay, undo } from "./replay.mjs";
import { build, sandbox } from "./sandbox.mjs";
import { sizes } from "./sizes.mjs";
import { soak } from "./soak.mjs";
import { together } from "./together.mjs";

const SECTIONS = {
  hook,
  gateway,
  load,
  together,
  soak,
  sizes,
  intaris,
  flow,
  mcp,
  devices,
  dispatch,
  check,
  verify,
  replay,
  undo,
  console: pages,
  hub,
  sandbox,
  build,
};
const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SECTIONS);
if (!wanted.every((name) => name in SECTIONS)) throw new Error(`the sections are ${Object.keys(SECTIONS).join(", ")}`);

// In the cache, since a temp folder may be in memory, where a sync costs nothing.
const home = fs.realpathSync(fs.mkdtempSync(path.join(CACHE, "home-")));
const workspace = path.join(home, "project");
for (const folder of [workspace, path.join(home, ".openclaw")]) fs.mkdirSync(folder);
const rigCache = defaultCacheDir();
for (const name of Object.keys(process.env)) if (/^(OPENCLAW|XDG)_/.test(name)) delete process.env[name];
const own = (name, folder) => [name, process.env[name] ?? path.join(os.homedir(), folder)];
const toolchain = Object.fromEntries([own("CARGO_HOME", ".cargo"), own("RUSTUP_HOME", ".rustup")]);
process.env.OPENCLAW_RIG_CACHE = rigCache;
process.env.HOME = home;
process.chdir(workspace);
run("git", ["init", "-q", "-b", "topic"]);

const creel = new Creel({ HOME: home }, SETTINGS);
console.log(
  `${os.availableParallelism()} cores of ${os.cpus()[0].model}, ${os.type()} ${os.release()}, Node ${process.version}`,
);
try {
  await creel.run("setup", "--no-service");
  for (const name of wanted) {
    creel.configure(SETTINGS);
    await SECTIONS[name]({ creel, home, workspace, toolchain });
  }
} finally {
  await creel.run("stop");
  fs.rmSync(home, { recursive: true });
}
