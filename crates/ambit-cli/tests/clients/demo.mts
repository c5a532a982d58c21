// Uses `ambit demo --serve` as a newcomer does.
// Usage: node demo.mts PRODUCT REQUESTER_LINK APPROVER_LINK

import assert from "node:assert/strict";
import { browser, DESK, finish, fitsItsScreen, openTab, PHONE, passesAxe, say } from "./chromium.mts";
import { signIn } from "./console.mts";

const [product, requesterLink, approverLink] = process.argv.slice(2);
const MOVE = "Move my latest invoice's due date by a week.";

const page = await openTab(await browser.newContext(PHONE), [product, new URL(requesterLink).origin]);
await page.goto(product);
await page.getByRole("button", { name: "What have I spent in all?" }).click();
await page.getByText("You have spent 266.00 in all.").first().waitFor();
assert.equal(await page.locator(".chart dt").count(), 6);
assert.equal(await page.getByText(/no result|Failed/).count(), 0);

await say(page, MOVE);
await page.getByRole("button", { name: "Reject" }).click();
await page.locator(".markdown", { hasText: "That was rejected" }).waitFor();
await say(page, `${MOVE} Really.`);
await page.getByRole("button", { name: "Approve" }).click();
await page.getByRole("row", { name: "INV-008 2026-06-30 2026-07-21" }).waitFor();
await fitsItsScreen(page);
await passesAxe(page);

const requester = await signIn(requesterLink, DESK);
await say(requester, "Hello");
await requester.locator(".markdown", { hasText: "My model is scripted" }).waitFor();
await passesAxe(requester);

const approver = await signIn(approverLink, PHONE);
await approver.getByRole("button", { name: "Approve" }).waitFor();
await approver.getByRole("link", { name: "Usage" }).click();
await approver.getByRole("img", { name: "Tokens by day" }).waitFor();
await approver.getByRole("rowheader", { name: "assistant" }).waitFor();
await fitsItsScreen(approver);
await passesAxe(approver);

await finish();
