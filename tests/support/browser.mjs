// Real Chromium, from PATH or $CHROMIUM, on the console.
import fs from "node:fs";
import path from "node:path";
import { chromium } from "playwright-core";

const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

export function launch() {
  const folders = process.env.PATH.split(path.delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find(fs.existsSync);
  const executablePath = process.env.CHROMIUM ?? found;
  if (!executablePath) throw new Error("no Chromium is on PATH; install it, or set CHROMIUM to its file");
  return chromium.launch({ executablePath, args: QUIET });
}

/** A page in a profile of its own. `faults` gathers script errors, CSP violations and alerts. */
export async function newPage(browser, options) {
  const page = await (await browser.newContext(options)).newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  await page.exposeFunction("reportViolation", (text) => faults.push(text));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => window.reportViolation(event.violatedDirective));
  });
  return Object.assign(page, { faults });
}

/** Logs in by the link from `creel console`, and goes to `place`. */
export async function openConsole(browser, creel, place, options) {
  const page = await newPage(browser, options);
  const [{ url }] = await creel.lines("console", "--no-open");
  await page.goto(url);
  await page.goto(new URL(place, url).href);
  return page;
}
