// What the tests in a browser share.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import axe from "axe-core";
import { type BrowserContext, chromium, type Page } from "playwright-core";

export const DESK = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

export const browser = await chromium.launch({
  executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
  ],
});
const faults: string[] = [];

/** A tab that may load only URLs with these starts, and log only the errors that are expected. */
export async function openTab(
  context: BrowserContext,
  starts: string[],
  expected = /status of 413/,
): Promise<Page> {
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !expected.test(message.text())) faults.push(message.text());
  });
  page.on(
    "request",
    (request) => starts.some((start) => request.url().startsWith(start)) || faults.push(request.url()),
  );
  return page;
}

export async function fitsItsScreen(page: Page): Promise<void> {
  assert(await page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth"));
}

export async function passesAxe(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const { violations }: axe.AxeResults = await page.evaluate("axe.run({ preload: false })");
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) =>
      nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
    ),
    [],
  );
}

export async function say(page: Page, text: string): Promise<void> {
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await page.getByRole("button", { name: "Send" }).click();
  await page.locator(".question", { hasText: text }).last().waitFor();
}

/** Fails if a script has failed, or a page has loaded anything from elsewhere. */
export async function finish(): Promise<void> {
  await browser.close();
  assert.deepEqual(faults, []);
}
