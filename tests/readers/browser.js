// Opens a file in headless Chromium, and notes whatever a harmless page would not do.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/**
 * Prints what `use` finds as JSON, with the page's errors, dialogs and requests as `faults`.
 * @param {string} file
 * @param {(page: import("playwright-core").Page) => Promise<object>} use
 */
export async function visit(file, use) {
  const places = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
  const browser = await chromium.launch({ executablePath: places.find(existsSync) });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true });
    const address = pathToFileURL(file).href;
    /** @type {string[]} */
    const faults = [];
    page.on("console", (message) => faults.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => faults.push(`error: ${error.message}`));
    page.on("request", (request) => request.url() === address || faults.push(`request: ${request.url()}`));
    // The search in an SVG asks for its term with a prompt.
    page.on("dialog", (dialog) => dialog.type() === "prompt" || (faults.push("dialog") && dialog.dismiss()));
    await page.goto(address);
    const found = await use(page);
    if ((await page.locator("img").count()) > 0) faults.push("a name became markup");
    console.log(JSON.stringify({ ...found, faults }));
  } finally {
    await browser.close();
  }
}
