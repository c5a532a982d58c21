// Taps on the inbox, on a phone, while three requests wait. The last is for a row that has changed.
// Usage: node inbox.mts APPROVER_LINK

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"],
});
const page = await browser.newPage({ viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true });
await page.goto(process.argv[2]);
await page.getByRole("button", { name: "Continue" }).press("Enter");

const cards = page.locator(".approval");
const button = cards.first().getByRole("button", { name: "Approve" });
await button.tap({ trial: true });
const [box, next] = [await button.boundingBox(), await cards.nth(1).boundingBox()];
assert(box);

// The taps go on past the reply, and past the inbox's next update.
for (let tap = 0; tap < 20; tap++) {
  await page.touchscreen.tap(box.x + box.width / 2, box.y + box.height / 2);
  await page.waitForTimeout(150);
}
await cards.first().getByText("The change was made").waitFor();
assert.deepEqual(await cards.nth(1).boundingBox(), next);
assert.equal(await page.getByRole("button", { name: "Approve" }).count(), 2);

await cards.last().getByRole("button", { name: "Approve" }).tap();
await cards.last().locator(".notice.bad", { hasText: "Not done" }).waitFor();
assert.equal(await cards.last().locator(".good").count(), 0);

await browser.close();
