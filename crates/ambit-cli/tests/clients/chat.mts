// Uses <ambit-chat> in an app on another origin.
// Usage: node chat.mts SCENARIO APP_URL AMBIT_URL

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";
import { browser, DESK, finish, fitsItsScreen, openTab, PHONE, passesAxe, say } from "./chromium.mts";

const [scenario, app, ambit] = process.argv.slice(2);

async function open(options: BrowserContextOptions, path = "/", expected?: RegExp): Promise<Page> {
  const context = await browser.newContext(options);
  await context.addCookies([{ name: "session", value: "valid", url: app }]);
  const page = await openTab(context, [app, ambit, "blob:"], expected);
  await page.goto(app + path);
  return page;
}

const button = (page: Page | Locator, name: string): Locator =>
  page.getByRole("button", { name, exact: true });
const box = (page: Page): Locator => page.getByRole("textbox", { name: "Message" });
const shows = (page: Page, text: string | RegExp): Promise<void> =>
  page.locator(".answer", { hasText: text }).last().waitFor();

async function answers(): Promise<void> {
  const page = await open(DESK);
  await say(page, "markup");
  await page.getByRole("cell", { name: "39.80" }).waitFor();
  assert.equal(await page.locator(".markdown strong").innerText(), "Bold");
  await shows(page, "<img src=/loaded onerror=alert(1)> A picture");
  assert.deepEqual(await page.locator(".answer a").allInnerTexts(), [
    "your bank (elsewhere.invalid)",
    "mail (help@example.com)",
  ]);
  assert.equal(await page.locator(".answer a").last().getAttribute("href"), "mailto:help@example.com");

  await page.getByText("Rows: 1").click();
  await shows(page, "FROM accounts");
  await page.getByRole("cell", { name: "=1+1<img src=/loaded>" }).waitFor();
  assert.equal(await page.locator("ambit-chat img").count(), 0);
  const download = page.waitForEvent("download");
  await button(page, "Download CSV").click();
  assert.equal(
    readFileSync(await (await download).path(), "utf8"),
    `\uFEFF"name","n","t"\r\n"'=1+1<img src=/loaded>","-5","a,""b"\r\n`,
  );

  for (const type of ["bar", "line", "pie"]) {
    await say(page, `chart ${type}`);
    const chart = await page.locator(`.chart.${type}`).ariaSnapshot();
    assert(/Hosting.*39\.8.*Backups.*8\.3/s.test(chart) && !chart.includes("999"), chart);
  }
  await say(page, "two-charts");
  await shows(page, /y1\s*1.*y2\s*2/s);
  assert.deepEqual((await page.locator(".chart.bar dt").allInnerTexts()).slice(-2), ["y1", "y2"]);
  assert.equal(
    await button(page, "Send").evaluate((it) => getComputedStyle(it).backgroundColor),
    "rgb(67, 56, 202)",
  );
  await passesAxe(page);

  // After a reload, this chart's rows are on a page that is not loaded at first.
  for (let number = 0; number < 10; number++) {
    await say(page, `filler ${number}`);
    await shows(page, `You said: filler ${number}`);
  }
  await say(page, "chart-again");
  await page.locator('.plot[aria-label="y2: 2"]').waitFor();
  await page.reload();
  await page.locator('.plot[aria-label="y2: 2"]').waitFor();
}

/** Only the keyboard is used. */
async function writes(): Promise<void> {
  const page = await open(DESK);
  await box(page).waitFor();
  await page.evaluate("window.writes = 0; addEventListener('ambit-write', () => writes++)");
  for (let tabs = 0; tabs < 4; tabs++) await page.keyboard.press("Tab");
  await page.keyboard.type("rename Unwanted\n");
  await button(page, "Reject").waitFor();
  await passesAxe(page);
  await page.keyboard.type("My draft");
  await button(page, "Reject").press("Enter");
  await shows(page, /Rejected\. Nothing was changed\..*That is over/);
  assert.equal(await box(page).inputValue(), "My draft");

  await say(page, "rename-and-fail Renamed");
  await button(page, "Approve").press("Enter");
  await shows(page, /could not finish its answer.*The change above was made all the same/);
  await button(page, "Undo").press("Enter");
  await button(page, "Undo").press("Enter");
  await button(page, "Approve").press("Enter");
  await shows(page, "The change was made, and then undone.");
  await page.waitForFunction(() => Reflect.get(window, "writes") === 2);
  await page.reload();
  await shows(page, "The change was made, and then undone.");
  assert.equal(await page.getByText("all the same").count(), 0);
  await button(page, "Retry").press("Enter");
  await shows(page, "It is renamed.");
}

async function endings(): Promise<void> {
  const page = await open(DESK);
  await say(page, "endless");
  await shows(page, "word5");
  await button(page, "Stop").click();
  await shows(page, /word0 .*word5.*Stopped\./);
  const kept = await page.locator(".markdown").innerText();
  await page.reload();
  assert.equal(await page.locator(".markdown").innerText(), kept);

  await say(page, "breaking");
  await shows(page, /Half of it.*could not finish/);
  await page.reload();
  await shows(page, /Half of it.*could not finish/);

  for (const [word, ending] of [
    ["failing", "could not finish"],
    ["empty", "gave no answer"],
    ["cut", "was cut off"],
  ]) {
    await say(page, word);
    await shows(page, ending);
    await button(page, "Retry").click();
    await shows(page, `At last: ${word}`);
    assert.equal(await page.locator(".question", { hasText: word }).count(), 1);
  }
}

async function drafts(): Promise<void> {
  const page = await open(DESK, "/", /status of 401|ERR_FAILED/);
  await box(page).fill("Kept");
  await page.reload();
  assert.equal(await box(page).inputValue(), "Kept");

  // The message arrives, and its response is lost.
  await page.route(`${ambit}/chat/conversations/*`, async (route) => {
    if (route.request().method() !== "POST") return route.fallback();
    await route.fetch();
    await route.abort();
  });
  await button(page, "Send").click();
  await page.getByText("That did not work").waitFor();
  assert.equal(await box(page).inputValue(), "Kept");
  await page.unrouteAll();

  // From here on, Ambit does not know the page's token.
  let expired: string | undefined;
  await page.route(`${ambit}/**`, (route) => {
    const headers = route.request().headers();
    expired ??= headers.authorization;
    const authorization =
      headers.authorization === expired ? "Bearer ambit_chat_expired" : headers.authorization;
    return route.continue({ headers: { ...headers, authorization } });
  });
  const renewed = page.waitForRequest(`${app}/assistant-token`);
  await button(page, "Send").click();
  await renewed;
  await shows(page, "You said: Kept");
  await page.reload();
  await shows(page, "You said: Kept");
  assert.deepEqual([await page.locator(".question").count(), await box(page).inputValue()], [1, ""]);
}

async function longAnswer(): Promise<void> {
  const page = await open(DESK);
  await say(page, "long");
  await shows(page, "Line 9 ");
  await page.evaluate(`window.blocked = 0; window.started = performance.now();
    new PerformanceObserver((list) => list.getEntries().forEach((task) => { blocked = Math.max(blocked, task.duration) })).observe({ type: "longtask" })`);
  await box(page).pressSequentially("Typed meanwhile");
  await page.locator(".markdown > p", { hasText: "The end." }).waitFor();
  const [blocked, whole]: number[] = await page.evaluate("[blocked, performance.now() - started]");
  console.log(`The longest task took ${blocked} of ${Math.round(whole)} ms.`);
  assert(blocked < whole / 2);
  assert.deepEqual(
    [await page.locator(".markdown tbody tr").count(), await box(page).inputValue()],
    [500, "Typed meanwhile"],
  );
}

async function conversations(): Promise<void> {
  const page = await open({ ...PHONE, colorScheme: "dark" }, "/react");
  await say(page, "First");
  await button(page, "Bad answer").tap();
  await page.getByLabel("What was wrong?").fill("Too short");
  await button(page, "Save").tap();
  await button(page, "Save").waitFor({ state: "detached" });
  await button(page, "New conversation").tap();
  await say(page, "markup");
  await page.getByText("Rows: 1").tap();
  await fitsItsScreen(page);

  await button(page, "Conversations").tap();
  const entries = page.getByRole("listitem");
  await button(entries.last(), "Rename").tap();
  await page.getByLabel("Title").fill("Renamed <b>");
  await button(page, "Save").tap();
  await button(entries.first(), "Erase").tap();
  await passesAxe(page);
  await button(entries.first(), "Erase").tap();
  await entries.nth(1).waitFor({ state: "detached" });
  await page.reload();
  await button(page, "Conversations").tap();
  await page.getByText("Renamed <b>").tap();
  await shows(page, "You said: First");
  assert.equal(await button(page, "Bad answer").getAttribute("aria-pressed"), "true");
}

/** The user's limit is zero. */
async function language(): Promise<void> {
  const page = await open({ ...DESK, timezoneId: "Europe/Berlin" }, "/?lang=de-AT");
  await page.getByRole("textbox", { name: "Nachricht" }).fill("Hallo");
  await button(page, "Senden").click();
  await shows(page, /Limit.* \d\d\.\d\d\.\d{4}, 0[12]:00/);
  await page.evaluate("document.querySelector('ambit-chat').texts = { send: 'Ab damit' }");
  await button(page, "Ab damit").waitFor();
}

const scenarios: Record<string, () => Promise<void>> = {
  answers,
  writes,
  endings,
  drafts,
  longAnswer,
  conversations,
  language,
};
await scenarios[scenario]();
await finish();
