// The console in Chromium, on calls that the real Gateway makes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { launch, openConsole } from "../support/browser.mjs";
import { creel, exec, exists, turn } from "./shared.mjs";

test("a click in the console releases a held call, and a denial's note reaches the model", async (t) => {
  const browser = await launch();
  t.after(() => browser.close());
  const page = await openConsole(browser, creel, "/");
  await page.getByText("Every client is guarded").waitFor();
  await page.getByRole("link", { name: "Approvals" }).click();

  const waiting = turn([exec("touch held-console-yes"), exec("touch held-console-no")]);
  const [first, second] = ["yes", "no"].map((end) => page.locator(".hold", { hasText: `touch held-console-${end}` }));
  await first.waitFor({ timeout: 120_000 });
  assert.ok(!exists("held-console-yes"));
  await first.getByRole("button", { name: "Approve" }).click();
  await second.getByLabel("Note for the agent").fill("Leave that one.");
  await second.getByRole("button", { name: "Deny" }).click();
  assert.match((await waiting)[1], /denied this call.*Leave that one/);
  assert.deepEqual([exists("held-console-yes"), exists("held-console-no")], [true, false]);

  await page.goto(new URL("/conversations?q=held-console-yes", page.url()).href);
  await page.locator(".session").first().click();
  for (const moment of [/^Prompt/, /^Approved by .*console/, /^Confined in a sandbox/, /^exec succeeded/]) {
    await page.locator(".timeline strong", { hasText: moment }).first().waitFor();
  }
  assert.deepEqual(page.faults, []);
});
