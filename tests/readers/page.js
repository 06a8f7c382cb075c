// Does things with the HTML export, one step for each argument, and prints what the steps that look have seen.
//
// A step is a verb, a selector and perhaps a value, with ` | ` between them.

import { painted, visit } from "./browser.js";

/** @typedef {import("playwright-core").Locator} Locator */

const [file, ...steps] = process.argv.slice(2);
const tidy = (/** @type {string} */ text) => text.replace(/\s+/g, " ").trim();

/** Whether all of it is on the screen, with nothing over its middle. */
const isInView = (/** @type {Element} */ it) => {
  const { left, right, top, bottom } = it.getBoundingClientRect();
  const isOnTop = it.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));
  return left >= 0 && right <= innerWidth && top >= 0 && bottom <= innerHeight && isOnTop;
};

/** @type {(it: Locator, from: number, to: number) => Promise<void>} */
async function drag(it, from, to) {
  const { width, height } = (await it.boundingBox()) ?? { width: 0, height: 0 };
  await it.dragTo(it, {
    sourcePosition: { x: from * width, y: height / 2 },
    targetPosition: { x: to * width, y: height / 2 },
  });
}

await visit(file, async (page) => {
  page.setDefaultTimeout(30_000);
  /** @type {Record<string, (it: Locator, value: string, selector: string) => Promise<unknown>>} */
  const actions = {
    click: (it) => it.first().click(),
    type: (it, text) => it.fill("").then(() => it.pressSequentially(text)),
    press: (it, key) => it.first().press(key),
    choose: (it, value) => it.selectOption(value),
    drag: (it, shares) => drag(it, Number(shares.split(" ")[0]), Number(shares.split(" ")[1])),
    swipe: (it) => it.evaluate((wide) => wide.scrollBy(9999, 0)),
    open: (_, hash) => page.goto("about:blank").then(() => page.goto(`file://${file}${hash}`)),
    reload: () => page.reload(),
    back: () => page.goBack(),
    phone: () => page.setViewportSize({ width: 390, height: 800 }),
  };
  /** @type {typeof actions} */
  const looks = {
    text: async (it) => tidy(await it.first().innerText()),
    texts: async (it) => (await it.allInnerTexts()).map(tidy),
    value: (it) => it.first().inputValue(),
    sorted: (it) => it.evaluateAll((all) => all.map((th) => `${th.textContent} ${th.ariaSort}`)),
    seen: (it) => it.first().evaluate(isInView),
    overflow: (it) => it.first().evaluate((box) => box.scrollWidth - box.clientWidth),
    scrolled: (it) => it.evaluate((box) => box.scrollTop),
    painted: async (_, colour, selector) => (await painted(page, selector, colour)).count,
    address: async () => new URL(page.url()).hash,
  };
  const seen = [];
  for (const step of steps) {
    const [verb, selector, value] = step.split(" | ");
    const found = await (looks[verb] ?? actions[verb])(page.locator(selector || "html"), value, selector);
    if (verb in looks) seen.push(found);
    await page.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
    );
  }
  return { seen };
});
