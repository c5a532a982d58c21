// Reads and writes through the Tools pages on a phone, and types no JSON.
// Usage: node tools.mts LINK

import assert from "node:assert/strict";
import { finish, fitsItsScreen, PHONE } from "./chromium.mts";
import { signIn } from "./console.mts";

const page = await signIn(process.argv[2], PHONE);
const press = (name: string): Promise<void> => page.getByRole("button", { name, exact: true }).click();

async function open(tool: string, entity?: string): Promise<void> {
  await page.getByRole("link", { name: "Tools" }).click();
  await page.getByRole("link", { name: tool }).click();
  if (!entity) return;
  await page.getByLabel("entity").selectOption(entity);
  await press("Choose");
}

async function startsWith(cell: string, rows: number): Promise<void> {
  await page.locator("tbody tr:first-child td:first-child", { hasText: new RegExp(`^${cell}$`) }).waitFor();
  assert.equal(await page.locator("tbody tr").count(), rows);
  await fitsItsScreen(page);
}

await open("data_query", "invoices");
await page.getByRole("checkbox", { name: "id", exact: true }).check();
for (const [position, field, operator, value] of [
  [0, "status", "in", "open\nvoid"],
  [1, "id", "gte", "100"],
] as const) {
  await page.getByLabel("where: field").nth(position).fill(field);
  await page.getByLabel("where: op").nth(position).selectOption(operator);
  await page.getByLabel("where: value").nth(position).fill(value);
}
await page.reload();
assert.equal(await page.getByLabel("where: value").nth(1).inputValue(), "100");
assert.ok(await page.getByRole("checkbox", { name: "id", exact: true }).isChecked());
await press("Run");
await startsWith("100", 20);
await press("Next page");
await startsWith("120", 20);
await press("Next page");
await startsWith("140", 20);
await page.goBack();
await startsWith("120", 20);
await page.getByLabel("where: value").nth(1).fill("345");
await press("Run");
await startsWith("345", 5);

await open("data_sql");
await page.getByLabel("sql").fill("SELECT nothing FROM invoices");
await press("Run");
await page.getByRole("alert").waitFor();
assert.equal(await page.getByLabel("sql").inputValue(), "SELECT nothing FROM invoices");
await page.getByLabel("sql").fill("SELECT id, status FROM invoices ORDER BY id DESC; -- newest first");
await press("Run");
await startsWith("349", 200);
await press("Next page");
await startsWith("149", 52);
await page.goBack();
await startsWith("349", 200);

// What is typed stays until it is run. After that, Back shows the earlier result beside its own query.
await page.getByLabel("sql").fill("SELECT count(*) FROM invoices");
await page.reload();
await press("Run");
await startsWith("252", 1);
await page.goBack();
await startsWith("349", 200);
assert.match(await page.getByLabel("sql").inputValue(), /newest first$/);

await open("data_update", "invoices");
await page.getByLabel("id", { exact: true }).fill("100");
await page.getByLabel("status").fill("paid");
await page.reload();
await press("Run");
await press("Approve");
await page.getByText("The change was made").waitFor();

await finish();
