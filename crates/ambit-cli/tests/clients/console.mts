// Signing in to the console.

import type { BrowserContext, BrowserContextOptions, Page } from "playwright-core";
import { browser, openTab } from "./chromium.mts";

/** Opens the link in a new tab of that browser. */
export async function signInAgain(context: BrowserContext, link: string): Promise<Page> {
  const page = await openTab(context, [new URL("/console", link).href, new URL("/chat.js", link).href]);
  await page.goto(link);
  await page.getByRole("button", { name: "Continue" }).press("Enter");
  await page.getByRole("navigation").waitFor();
  return page;
}

export async function signIn(link: string, options: BrowserContextOptions): Promise<Page> {
  return signInAgain(await browser.newContext(options), link);
}
