// Taps on the inbox, on a phone, while three requests wait. The last is for a row that has changed.
// Usage: node inbox.mts APPROVER_LINK

import assert from "node:assert/strict";
import { finish, PHONE } from "./chromium.mts";
import { signIn } from "./console.mts";

const page = await signIn(process.argv[2], PHONE);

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
await cards.last().locator(".notice.warn", { hasText: "stale" }).waitFor();
assert.equal(await cards.last().locator(".good").count(), 0);

await finish();
