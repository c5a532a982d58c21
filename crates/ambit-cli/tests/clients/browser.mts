// Uses the console in headless Chromium, as a requester at a desk and an approver on a phone.
// Usage: node browser.mts REQUESTER_LINK APPROVER_LINK MARKUP

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { type BrowserContextOptions, chromium, type Page } from "playwright-core";

const [requesterLink, approverLink, markup] = process.argv.slice(2);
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

async function signIn(link: string, options: BrowserContextOptions): Promise<Page> {
  const page = await browser.newPage(options);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on(
    "request",
    (request) => request.url().startsWith(new URL("/console", link).href) || faults.push(request.url()),
  );
  await page.goto(link);
  await page.getByRole("button", { name: "Continue" }).press("Enter");
  await page.getByText("You are all caught up").waitFor();
  return page;
}

/** The markup is there to read, nothing of it has become an element, and the page fits its screen. */
async function showsAsText(page: Page, selector: string): Promise<void> {
  await page.locator(selector, { hasText: markup }).first().waitFor();
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert(await page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth"));
}

async function say(page: Page, text: string): Promise<void> {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
  await page.locator(".bubble", { hasText: text }).last().waitFor();
}

/** The card must appear by itself, and keep a comment while the inbox updates. Only the keyboard is used. */
async function approve(page: Page): Promise<void> {
  await showsAsText(page, "td.old");
  await showsAsText(page, "td.new");
  await page.getByLabel("Comment").fill(markup);
  await (await page.waitForResponse(/approvals/)).finished();
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByText("The change was made").waitFor();
  await page.reload();
}

const requester = await signIn(requesterLink, { viewport: { width: 1280, height: 800 } });
const approver = await signIn(approverLink, {
  viewport: { width: 360, height: 740 },
  isMobile: true,
  colorScheme: "dark",
});

await requester.getByRole("link", { name: "Tools" }).click();
await requester.getByRole("link", { name: "data_query" }).click();
await requester.locator("[name='argument.entity']").fill("accounts");
await requester.getByRole("button", { name: "Run", exact: true }).click();
await showsAsText(requester, "td");

await requester.getByRole("link", { name: "Chat" }).click();
await requester.getByRole("link", { name: "assistant" }).click();
await say(requester, markup);
await showsAsText(requester, ".answer");
await say(requester, `rename ${markup} after`);
await showsAsText(requester, ".approval");
assert.equal(await requester.getByRole("button", { name: "Approve" }).count(), 0);

await approve(approver);
await requester.locator(".answer:not(.draft)", { hasText: /^Result: .* after/ }).waitFor();

await requester.getByRole("link", { name: "See the run" }).last().click();
await showsAsText(requester, ".timeline li:has-text('reviewer approved')");
const download = requester.waitForEvent("download");
await requester.getByRole("link", { name: "Download evidence" }).click();
await (await download).saveAs("run.json");

await requester.getByRole("button", { name: "Undo" }).click();
await approve(approver);
await requester.locator("h1", { hasText: "Undo Completed" }).waitFor();

await browser.close();
assert.deepEqual(faults, []);
