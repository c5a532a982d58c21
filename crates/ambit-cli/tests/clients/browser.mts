// Uses the console in headless Chromium, as a requester at a desk and an approver on a phone.
// Usage: node browser.mts REQUESTER_LINK APPROVER_LINK MARKUP

import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { DESK, finish, fitsItsScreen, PHONE, say } from "./chromium.mts";
import { signIn } from "./console.mts";

const [requesterLink, approverLink, markup] = process.argv.slice(2);

/** The markup is there to read, nothing of it has become an element, and the page fits its screen. */
async function showsAsText(page: Page, selector: string): Promise<void> {
  await page.locator(selector, { hasText: markup }).first().waitFor();
  assert.equal(await page.locator("main img, main script:not([src$='/chat.js'])").count(), 0);
  await fitsItsScreen(page);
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

const requester = await signIn(requesterLink, DESK);
const approver = await signIn(approverLink, { ...PHONE, colorScheme: "dark" });

await requester.getByRole("link", { name: "Tools" }).click();
await requester.getByRole("link", { name: "data_query" }).click();
await requester.getByLabel("entity").selectOption("accounts");
await requester.getByRole("button", { name: "Choose" }).click();
await requester.getByRole("button", { name: "Run", exact: true }).click();
await showsAsText(requester, "td");

await requester.getByRole("link", { name: "Chat" }).click();
await say(requester, markup);
await showsAsText(requester, ".question");
await requester.locator(".answer", { hasText: markup.split(" ![")[0] }).waitFor();
await say(requester, `rename ${markup} after`);
await showsAsText(requester, ".approval");
assert.equal(await requester.getByRole("button", { name: "Approve" }).count(), 0);

await approve(approver);
await requester.locator(".markdown", { hasText: /^Result: .* after/ }).waitFor();

await requester.getByRole("link", { name: "See the run" }).last().click();
await showsAsText(requester, ".timeline li:has-text('reviewer approved')");
const download = requester.waitForEvent("download");
await requester.getByRole("link", { name: "Download evidence" }).click();
await (await download).saveAs("run.json");

await requester.getByRole("button", { name: "Undo" }).click();
await showsAsText(requester, "td.new");
await requester.getByRole("button", { name: "Yes, undo it" }).click();
await approve(approver);
await requester.locator("h1", { hasText: "Undo Completed" }).waitFor();

await finish();
