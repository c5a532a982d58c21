// What the tests of the console share.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { type BrowserContext, type BrowserContextOptions, chromium, type Page } from "playwright-core";

export const DESK = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
  ],
});
const faults: string[] = [];

/** Opens the link in a new tab of that browser. */
export async function signInAgain(context: BrowserContext, link: string): Promise<Page> {
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().includes("status of 413")) faults.push(message.text());
  });
  page.on(
    "request",
    (request) => request.url().startsWith(new URL("/console", link).href) || faults.push(request.url()),
  );
  await page.goto(link);
  await page.getByRole("button", { name: "Continue" }).press("Enter");
  await page.getByRole("heading", { name: "Approvals" }).waitFor();
  return page;
}

export async function signIn(link: string, options: BrowserContextOptions): Promise<Page> {
  return signInAgain(await browser.newContext(options), link);
}

export async function fitsItsScreen(page: Page): Promise<void> {
  assert(await page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth"));
}

/** Fails if a script has failed, or a page has loaded anything from elsewhere. */
export async function finish(): Promise<void> {
  await browser.close();
  assert.deepEqual(faults, []);
}
