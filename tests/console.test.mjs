// The console of a real daemon, in real Chromium. Calls are only decided here, and never run.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { after, afterEach, before, test } from "node:test";
import { launch, newPage, openConsole } from "./support/browser.mjs";
import { Creel, until } from "./support/creel.mjs";
import { serialBoard } from "./support/devices.mjs";
import { loadPlugin } from "./support/host.mjs";

const RULES = 'record.output = true\n[[rule]]\nname = "ask-first"\nverdict = "ask"\nwrite = "held*"\n';
const MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>';

const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "creel-console-")));
const workspace = path.join(home, ".openclaw/workspace");
const creel = new Creel({ HOME: home, PATH: "/usr/bin:/bin", USER: "owner" }, RULES);
let browser;
let plugin;
let pages = [];

async function open(place, options) {
  pages.push(await openConsole(browser, creel, place, options));
  return pages.at(-1);
}

/** Gives the hold, and the `ruling` that the plugin will give OpenClaw. */
async function hold(command, more) {
  const ruling = plugin.exec(command, more);
  const found = async () => (await creel.lines("holds")).find(({ summary }) => summary === command);
  return { ...(await until("the hold", found)), ruling };
}

const cardOf = (page, { id }) => page.locator(`#hold-${id}`);
const button = (within, name) => within.getByRole("button", { name });
const armed = (card) => card.locator("[value=approve]:enabled").waitFor();
const answers = ({ id }) => creel.log("--kind", "answer", "--hold", id);
const isBlocked = async (ruling) => Boolean((await ruling)?.block);

before(async () => {
  fs.mkdirSync(workspace, { recursive: true });
  fs.writeFileSync(path.join(home, ".openclaw/openclaw.json"), "{}");
  assert.equal((await creel.run("setup", "--no-service")).code, 0);
  plugin = await loadPlugin(path.join(home, ".openclaw/extensions/creel"), { workspace });
  browser = await launch();
});

afterEach(async () => {
  const faults = pages.flatMap((page) => page.faults);
  await Promise.all(pages.splice(0).map((page) => page.context().close()));
  await Promise.all((await creel.lines("holds")).map(({ id }) => creel.run("deny", id)));
  assert.deepEqual(faults, []);
});

after(async () => {
  await browser?.close();
  await creel.run("stop");
  fs.rmSync(home, { recursive: true, force: true });
});

test("a hold appears live, and the keyboard releases it", async () => {
  const page = await open("/approvals");
  await page.getByText("Nothing is waiting").waitFor();
  const held = await hold("ls && touch held-key");
  const card = cardOf(page, held);
  await armed(card);
  assert.equal(await card.locator("mark").textContent(), "touch held-key");
  assert.match(await page.title(), /^\(1\)/);

  await page.keyboard.press("a");
  await armed(card);
  assert.deepEqual(await answers(held), [], "the first press only selects a card that came by itself");
  await page.keyboard.press("n");
  await page.keyboard.type("a dad\n");
  assert.deepEqual(await answers(held), [], "a note's letters are no shortcuts");
  await page.keyboard.press("a");
  assert.equal(await isBlocked(held.ruling), false);
  const [{ by, via, note }] = await answers(held);
  assert.deepEqual([by, via, note], ["owner", "console", "a dad"]);
  await page.getByText("Nothing is waiting").waitFor();
});

test("updates move no card and lose no note", async () => {
  const [first, second] = [await hold("touch held-first"), await hold("touch held-second")];
  const page = await open("/approvals", { viewport: { width: 1280, height: 1400 } });
  const note = cardOf(page, second).getByLabel("Note for the agent");
  await note.pressSequentially("half a ");
  const place = await cardOf(page, second).boundingBox();

  await creel.run("deny", first.id);
  const third = await hold("touch held-third");
  await cardOf(page, third).waitFor();
  await cardOf(page, first).getByText("No longer waiting").waitFor();
  assert.deepEqual(await cardOf(page, second).boundingBox(), place);
  await creel.run("deny", second.id);
  await cardOf(page, second).getByText("No longer waiting").waitFor();
  await page.keyboard.type("and a half");
  assert.equal(await note.inputValue(), "half a and a half");
  assert.deepEqual(await answers(third), []);
});

test("of two racing answers exactly one counts", async () => {
  const held = await hold("touch held-race");
  const racers = [await open("/approvals"), await open("/approvals")];
  // Neither request goes out until both buttons have been pressed.
  const pressed = racers.map(() => Promise.withResolvers());
  for (const [index, page] of racers.entries()) {
    await page.route(`**/approvals/${held.id}`, async (route) => {
      pressed[index].resolve();
      await Promise.all(pressed.map(({ promise }) => promise));
      await route.continue();
    });
  }
  await Promise.all([button(racers[0], "Approve").click(), button(racers[1], "Deny").click()]);
  const endings = await Promise.all(racers.map((page) => page.locator(".ending:not(:empty)").textContent()));
  const [{ answer }, ...more] = await answers(held);
  assert.deepEqual(more, []);
  assert.deepEqual(
    endings.map((ending) => ending.includes("did not count")),
    [answer === "denied", answer === "approved"],
  );
  assert.equal(await isBlocked(held.ruling), answer === "denied");
});

test("from now on shows its rule, and then writes that one", async () => {
  const held = await hold("touch held-always");
  const page = await open(`/approvals/${held.id}`);
  const settings = () => fs.readFileSync(path.join(creel.home, "creel.toml"), "utf8");
  assert.ok(await page.locator(".proposal").isHidden());
  await page.keyboard.press("3");
  const rule = await page.locator(".proposal pre").innerText();
  assert.ok(rule.includes("held-always") && !settings().includes(rule));
  await button(page, "Approve").click();
  await page.getByText("1 newly allowed").waitFor();
  assert.ok((await page.locator("#preview").innerText()).includes("touch held-always") && !settings().includes(rule));
  await page.locator("#agree").click();
  assert.equal(await isBlocked(held.ruling), false);
  assert.ok(settings().includes(rule));
  await page.getByRole("link", { name: "Rules" }).click();
  await page.getByText(rule.match(/name = "(.*)"/)[1]).waitFor();
});

test("markup stays text on every page, which fits a phone and breaks no CSP rule", async () => {
  const [text, shown] = [`${MARKUP}\u202e\u001b`, `${MARKUP}\\u{202e}\\u{1b}`];
  const held = await hold(`echo '${text}' > held-markup`, { sessionKey: `agent:main:${text}`, agentId: text });
  const [{ seq, session }] = await creel.lines("log", "--hold", held.id);
  const page = await open("/", { viewport: { width: 360, height: 700 }, colorScheme: "dark" });
  const check = async (place, hasText) => {
    const seen = await page.locator("main").textContent();
    assert.equal(seen.includes(shown), hasText, place);
    assert.ok(!seen.includes("\u202e"), place);
    assert.equal(await page.locator("[onerror], body script").count(), 0, place);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), place);
  };
  const withText = ["approvals", `approvals/${held.id}`, "conversations", `conversations/${session}`, `record/${seq}`];
  withText.push("conversations?q=onerror", "agents", `agents/${encodeURIComponent(text)}`);
  withText.push(...["summaries", "checkpoints", "playback"].map((view) => `conversations/${session}/${view}`));
  for (const place of [...withText, "", "record", "login", "nothing", "rules"]) {
    await page.goto(new URL(`/${place}`, page.url()).href);
    if (!["login", "nothing"].includes(place)) await page.getByText("Live", { exact: true }).waitFor();
    await check(place, withText.includes(place));
  }
  await page.getByLabel("A shell command").fill(`touch 'held${text}'`);
  await button(page, "Check").click();
  await page.getByText("A person would be asked").waitFor();
  await check("a tried call", true);
});

test("a session and the machine are contained only after a question", async () => {
  const write = () => isBlocked(plugin.exec("touch file", { sessionKey: "agent:main:contained" }));
  assert.equal(await write(), false);
  const page = await open("/conversations/agent:main:contained");
  const act = async (name, reply = name) => {
    await button(page.locator("main"), name).click();
    await button(page.getByRole("dialog"), reply).click();
  };
  await act("Terminate", "Cancel");
  assert.equal(await write(), false);
  await act("Make read-only");
  await page.getByText("This session is read-only").waitFor();
  assert.equal(await write(), true);
  await act("Lift");
  await page.getByText("No longer read-only").waitFor();
  assert.equal(await write(), false);

  await page.getByRole("link", { name: "Overview" }).click();
  await act("Quarantine this machine");
  await page.getByText("This machine is in quarantine").waitFor();
  assert.equal(await write(), true);
  await act("Lift");
  await page.getByText("Every client is guarded").waitFor();
  assert.equal(await write(), false);
});

test("an agent's risk rises live, and leads to the summary behind it", async () => {
  const as = { agentId: "restless", sessionKey: "agent:restless:main" };
  await plugin.exec("ls", as);
  const page = await open("/agents");
  await page.getByRole("link", { name: "restless" }).click();
  await page.getByText("Its risk is low").waitFor();
  for (const command of ["stop", "console", "token list", "key rotate"]) await plugin.exec(`creel ${command}`, as);
  await page.getByText("Its risk is high").waitFor();
  await page.getByRole("link", { name: "Month" }).click();
  await page.getByRole("img", { name: /^Highest risk\. Most at .*: (7|8|9|10)\.$/ }).waitFor();
  await page.getByText("5 calls, 4 refused").waitFor();
  await page.getByRole("link", { name: as.sessionKey }).click();
  await page.getByRole("link", { name: "Summaries" }).click();
  await page.getByText("Forbidden 7").waitFor();
});

test("marks show on a conversation, and go only after a question", async () => {
  const sessionKey = "agent:main:marked";
  await plugin.call("web_fetch", { url: "https://pages.example/a" }, { sessionKey });
  const isMarked = async () => (await creel.lines("session", "marks")).some(({ session }) => session === sessionKey);
  const page = await open(`/conversations/${sessionKey}`);
  await page.getByText("Took in untrusted content from pages.example").waitFor();
  for (const reply of ["Cancel", "Clear"]) {
    assert.ok(await isMarked());
    await button(page.getByRole("region", { name: "Marks and risk" }), "Clear").click();
    await button(page.getByRole("dialog"), reply).click();
  }
  await page.getByText("Marks cleared by owner").waitFor();
  assert.ok(!(await isMarked()));
});

test("playback steps by keys and buttons, and plays on into the next part", async () => {
  const sessionKey = "agent:main:played";
  for (let number = 1; number <= 52; number++) {
    const [toolCallId, content] = [`played${number}`, [{ type: "text", text: `line ${number}.` }]];
    await plugin.call("read", { path: "app.py" }, { sessionKey, toolCallId });
    await plugin.hooks.result({ toolName: "read", toolCallId, result: { content } });
  }
  await creel.run("behaviour");
  const page = await open(`/conversations/${sessionKey}/checkpoints`);
  await page.getByText("50 calls").waitFor();
  await page.getByRole("link", { name: "Playback" }).click();
  const at = (text) => page.locator("[aria-current=step]").getByText(text).waitFor();
  await at("app.py");
  assert.ok(await page.getByText("line 1.").isHidden());
  await page.keyboard.press("ArrowRight");
  await at("line 1.");
  await button(page, "Back").click();
  assert.ok(await page.getByText("line 1.").isHidden());
  await page.keyboard.press("End");
  await at("line 50.");
  await page.getByLabel("Speed").selectOption("16");
  await button(page, "Play").click();
  await at("line 52.");
  await button(page, "Play").waitFor();
  await page.keyboard.press("Home");
  await page.keyboard.press("ArrowLeft");
  await at("line 50.");
});

test("what a server on another port gets from the browser approves nothing", async (t) => {
  const held = await hold("touch held-port");
  const page = await open("/approvals");
  const { origin } = new URL(page.url());
  let cookie;
  const other = http.createServer((request, response) => response.end(String((cookie = request.headers.cookie))));
  await once(other.listen(0, "127.0.0.1"), "listening");
  t.after(() => other.close());
  await page.goto(`http://127.0.0.1:${other.address().port}/`);
  assert.match(cookie, /^creel-/);
  assert.equal(await page.evaluate(() => localStorage.length), 0);

  const body = new URLSearchParams({ answer: "approve" });
  const replayed = await fetch(`${origin}/approvals/${held.id}`, { method: "POST", body, headers: { cookie, origin } });
  assert.equal(replayed.status, 403);
  assert.deepEqual(await answers(held), []);
  await page.goto(`${origin}/approvals#key=not-this-login`);
  await button(page, "Approve").click();
  assert.equal(await isBlocked(held.ruling), false);
});

test("a token logs in where a link led, until it logs out or is revoked", async () => {
  const token = (await creel.run("token", "create", "--role", "approver", "--name", "phone")).stdout.trim();
  const held = await hold("touch held-token");
  const [page, place] = [await newPage(browser), `${(await creel.status()).url}/approvals/${held.id}`];
  pages = [page];
  const logIn = async () => {
    await page.goto(place);
    await page.getByLabel("Token").fill(token);
    await button(page, "Log in").click();
    await page.getByText("Live", { exact: true }).waitFor();
    assert.equal(page.url(), place);
  };
  await logIn();
  assert.equal(await page.getByLabel("From now on").count(), 0);
  await button(page, "Log out").click();
  await page.getByLabel("Token").waitFor();
  await logIn();
  await button(page, "Approve").click();
  assert.equal(await isBlocked(held.ruling), false);
  assert.equal((await answers(held))[0].by, "phone");
  await creel.run("token", "revoke", "phone");
  await page.getByLabel("Token").waitFor();
});

test("a device's page plots its readings, doses and refusals, and a viewer can stop it but not clear that", async (t) => {
  const board = await serialBoard(home);
  t.after(() => (creel.configure(RULES), board.close()));
  const link = `[[device.link]]\nserial = "${board.path}"\ndrives = ["pump"]`;
  creel.configure(`${RULES}[[device]]\nprofile = "plant"\nrates.pump = 20\ngate.water.evidence = false\n${link}\n`);
  const call = async (tool, params) =>
    JSON.parse((await creel.run("device", "call", tool, JSON.stringify(params))).stdout);
  await until("a reading", async () => board.send({ soil: 12 }) && (await call("plant_status", {})).ok);
  assert.equal((await call("plant_water", { amountMl: 20, reason: MARKUP })).ok, true);
  assert.ok((await call("plant_water", { amountMl: 20 })).refused);

  const page = await open("/devices");
  const soil = page.locator("figure", { hasText: "12%, out of range" });
  assert.deepEqual([await soil.locator(".mark.allow").count(), await soil.locator(".mark.ask").count()], [1, 1]);
  await page.getByText("20 of 1000 ml in 24h").waitFor();
  await page.locator(".episodes").getByText(MARKUP).waitFor();

  const token = (await creel.run("token", "create", "--role", "viewer")).stdout.trim();
  const post = (action) =>
    fetch(new URL(`/devices/plant/${action}`, page.url()), {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
    });
  assert.deepEqual([(await post("stop")).status, (await post("clear")).status, board.stops.length], [200, 403, 1]);
  await button(page, "Clear the stop").click();
  await page.locator("#agree").click();
  await button(page, "Emergency stop of plant").click();
  await button(page, "Clear the stop").waitFor();
  assert.equal(board.stops.length, 2);
  await creel.run("device", "clear");
});
