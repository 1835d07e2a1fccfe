// Each door at a usual size, and at ten and a hundred times that. No call is carried out.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { BINARY } from "../tests/support/creel.mjs";
import { Journal } from "../tests/support/helpers.mjs";
import { loadPlugin } from "../tests/support/host.mjs";
import { flood } from "./daemon.mjs";
import { ORDINARY_COMMANDS, SETTINGS, count, median, ms, race, report, run, timed } from "./measure.mjs";

const LINE =
  "export const price = (items) => items.reduce((sum, { cost }) => sum + cost, 0); // see https://example.com/a\n";
const textOf = (bytes) => LINE.repeat(Math.ceil(bytes / LINE.length));

async function atEach(what, sizes, measure) {
  const figures = [];
  for (const size of sizes) figures.push(await measure(size));
  report(`${what}: ${sizes.map(count).join(" / ")}`, figures.map(ms).join(" / "));
}

export async function sizes({ creel, home }) {
  const workspace = path.join(home, "sizes");
  fs.mkdirSync(workspace);
  run("git", ["init", "-q", "-b", "topic", workspace]);
  const plugin = await loadPlugin(path.join(home, ".openclaw/extensions/creel"), { workspace });
  /** With its end, for which the next call on the connection must wait. */
  const permit = async (tool, params) => {
    const call = plugin.call(tool, params);
    const { blockReason } = await call;
    assert.equal(blockReason, undefined);
    call.finish();
    await plugin.hooks.result({ toolName: tool, result: null });
  };
  const usual = async (work) => (await race(21, work))[0];
  const each = async () => {
    const times = [];
    for (const command of ORDINARY_COMMANDS) times.push([await timed(() => permit("exec", { command })), command]);
    return times;
  };

  const bytes = [10_000, 100_000, 1_000_000];
  await atEach("`write`, bytes", bytes, (size) =>
    usual(() => permit("write", { path: "a.js", content: textOf(size) })),
  );
  for (const toolName of ["exec", "web_fetch"])
    await atEach(`A result of \`${toolName}\`, bytes`, bytes, async (size) => {
      const [times, result] = [[], { content: [{ type: "text", text: textOf(size) }] }];
      for (let round = 0; round < 21; round++) {
        const toolCallId = `${toolName}${size}-${round}`;
        const params = toolName === "exec" ? { command: "cat a.js" } : { url: "https://example.com/" };
        await plugin.call(toolName, params, { toolCallId, sessionKey: "agent:main:results" });
        times.push(await timed(() => plugin.hooks.result({ toolName, toolCallId, result })));
      }
      return median(times);
    });
  const [{ url }, { stdout: token }] = [await creel.status(), await creel.run("token", "create", "--role", "agent")];
  const headers = { authorization: `Bearer ${token.trim()}`, "content-type": "application/json" };
  const post = async (target, body) =>
    (await fetch(`${url}/api/v1/${target}`, { method: "POST", headers, body: JSON.stringify(body) })).json();
  await post("intention", { session_id: "sizes", intention: "Write", details: { working_directory: workspace } });
  await atEach("`write` by `/api/v1/evaluate`, bytes", bytes, (size) => {
    const call = { session_id: "sizes", tool: "write", args: { path: "a.js", content: textOf(size) } };
    return usual(async () => assert.equal((await post("evaluate", call)).decision, "approve"));
  });
  await atEach("`Write` by `creel hook`, start to exit, bytes", bytes, (size) => {
    const tool_input = { file_path: path.join(workspace, "a.js"), content: textOf(size) };
    const event = {
      hook_event_name: "PreToolUse",
      session_id: "sizes",
      cwd: workspace,
      tool_name: "Write",
      tool_input,
    };
    const input = JSON.stringify(event);
    return usual(() => assert.doesNotMatch(run(BINARY, ["hook", "claude-code"], { input }), /deny/));
  });
  creel.configure(SETTINGS + new Journal(home).helper());
  await atEach("`creel dispatch` to a helper that echoes, bytes", [300, 3000, 30_000], (size) =>
    usual(() => assert.ok(run(BINARY, ["dispatch", "aide", `say ${textOf(size)}`]).length >= size)),
  );
  await atEach("A command, arguments", [100, 1000, 10_000], (size) => {
    const command = `git add ${Array.from({ length: size }, (_, number) => `src/${number}.js`).join(" ")}`;
    return usual(() => permit("exec", { command }));
  });
  await atEach("Ordinary commands, rules", [10, 100, 1000], async (size) => {
    const rule = (_, number) =>
      `[[rule]]\nname = "r${number}"\nverdict = "ask"\n${['command = "git ship-#"', 'write = "**/frozen-#/**"', 'host = "#.example.org"'][number % 3].replace("#", number)}\n`;
    creel.configure(SETTINGS + Array.from({ length: size }, rule).join(""));
    return median((await each()).map(([time]) => time));
  });
  creel.configure(SETTINGS);

  let files = 0;
  for (const size of [200, 2000, 20_000]) {
    for (; files < size; files++) {
      fs.mkdirSync(path.join(workspace, `src/${files >> 5}`), { recursive: true });
      fs.writeFileSync(path.join(workspace, `src/${files >> 5}/${files}.js`), `// ${files}\n${textOf(3000)}`);
    }
    run("sync", []);
    // A file that has only just been written must be read again each time.
    await new Promise((resolve) => setTimeout(resolve, 2100));
    await each();
    const times = (await each()).sort(([a], [b]) => b - a);
    const mean = times.reduce((sum, [time]) => sum + time, 0) / times.length;
    report(
      `Ordinary commands among ${count(size)} files: mean / slowest`,
      `${ms(mean)} / ${ms(times[0][0])}`,
      times[0][1].split("\n")[0],
    );
  }

  let calls = 0;
  for (const size of [10_000, 100_000]) {
    calls += (await flood(creel, path.join(home, "project"), (permits) => calls + permits < size)).permits;
    const commands = [
      "status",
      "holds",
      "log -n 20",
      "log --tool write -n 20",
      "undo --list",
      "behaviour",
      "verify",
      "export",
    ];
    const times = await race(
      5,
      ...commands.map((words) => () => run(BINARY, words.split(" "), { stdio: ["ignore", "ignore", "pipe"] })),
    );
    commands.forEach((words, index) => report(`\`creel ${words}\` after ${count(size)} calls`, ms(times[index])));
  }
  fs.rmSync(workspace, { recursive: true });
}
