// Two approvers work on three requests at once. The last is a change set that needs them both.
// Usage: node approvers.mts REVIEWER_LINK LEAD_LINK OTHER_TENANTS_LINK

import assert from "node:assert/strict";
import type { Locator, Page } from "playwright-core";
import { DESK, finish, fitsItsScreen, PHONE } from "./chromium.mts";
import { signIn, signInAgain } from "./console.mts";

const [reviewerLink, leadLink, neighbourLink] = process.argv.slice(2);
const reviewer = await signIn(reviewerLink, PHONE);
const lead = await signIn(leadLink, DESK);

const card = (page: Page, position: number): Locator => page.locator(".approval").nth(position);
const comment = (page: Page, position: number): Locator => card(page, position).locator("textarea");
const press = (page: Page, position: number, name: string): Promise<void> =>
  card(page, position).getByRole("button", { name }).click();

await fitsItsScreen(reviewer);
await card(reviewer, 2).getByText("The model's reason, in its own words").waitFor();
await comment(reviewer, 2).fill("For the set");

// Someone else decides the card in which she is typing.
await comment(reviewer, 1).pressSequentially("Wait");
await press(lead, 1, "Reject");
await card(reviewer, 1).getByText("Rejected by lead. Nothing was changed.").waitFor();
await reviewer.keyboard.type(" a moment");
assert.equal(await comment(reviewer, 1).inputValue(), "Wait a moment");
await card(reviewer, 1).getByText("Your comment was not sent").waitFor();

// A comment that is refused stays, and deciding one card leaves the others' comments alone.
await comment(reviewer, 0).fill("x".repeat(900));
await press(reviewer, 0, "Approve");
await card(reviewer, 0).getByText("at most 800 bytes").waitFor();
assert.equal((await comment(reviewer, 0).inputValue()).length, 900);
await comment(reviewer, 0).fill("Fine");
await press(reviewer, 0, "Approve");
await card(lead, 0).getByText("Approved by reviewer. The change was made.").waitFor();
assert.equal(await comment(reviewer, 2).inputValue(), "For the set");

// It also survives looking at every row.
await card(reviewer, 2).getByRole("link", { name: "See all 252 rows" }).click();
await reviewer.getByRole("link", { name: "Next rows" }).click();
await reviewer.getByText("Rows 101 to 200 of 252").waitFor();
await fitsItsScreen(reviewer);
await reviewer.getByRole("link", { name: "Back to the request" }).click();
await reviewer.waitForLoadState();
assert.equal(await comment(reviewer, 0).inputValue(), "For the set");

// The card changes under the lead's comment when the first of its two approvals comes.
await comment(lead, 2).pressSequentially("Checked");
await press(reviewer, 0, "Approve");
await card(reviewer, 0).getByText("It waits for another approver: operator").waitFor();
await card(lead, 2).getByText("For the set").waitFor();
await lead.keyboard.type(" twice");
assert.equal(await comment(lead, 2).inputValue(), "Checked twice");
await press(lead, 2, "Approve");
await card(reviewer, 0).getByText("Approved by reviewer and lead. The change was made.").waitFor();
assert.equal(await lead.locator(".approval").count(), 3);

// The comment that could not be sent is still in her inbox, until she clears it.
await reviewer.goto(new URL("/console/approvals", reviewerLink).href);
await card(reviewer, 0).getByText("Your comment was not sent").waitFor();
assert.equal(await comment(reviewer, 0).inputValue(), "Wait a moment");
await comment(reviewer, 0).fill("");
await reviewer.reload({ waitUntil: "networkidle" });
assert.equal(await reviewer.locator(".approval").count(), 0);

// A second link in the same browser takes over the first tab, and leaves no card of the first tenant in it.
await signInAgain(lead.context(), neighbourLink);
await lead.bringToFront();
await lead.getByText("Tenant 2").waitFor();
assert.equal(await lead.locator(".approval").count(), 0);

await finish();
