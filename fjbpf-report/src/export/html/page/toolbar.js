// The controls that narrow the page and choose its measure, and the list of what the stacks are narrowed to.

import { asked, change, follow } from "./address.js";
import { FOCUS, measure, RUN, SCOPE, withIdle, withNative, without } from "./choice.js";
import { page, stackData } from "./data.js";
import { button, checkBox, element, menu, redrawn } from "./dom.js";
import { moment } from "./format.js";
import { EXPLORING } from "./links.js";
import { isInProcess } from "./selection.js";

const DAY_MS = 86_400_000;
/** @type {Record<string, number>} */
const SECONDS_IN = { ms: 0.001, s: 1, m: 60, h: 3600 };

/**
 * As `--from` takes it: `2.5`, `500ms`, `2m`, or a time of day.
 * @param {string} text
 * @returns seconds from the start of the run, or NaN
 */
function parseTime(text) {
  const [, number, unit] = /^(\d+\.?\d*|\.\d+) *(ms|s|m|h)?$/.exec(text) ?? [];
  if (number) return Number(number) * SECONDS_IN[unit ?? "s"];
  const [, hours, minutes, seconds] = /^(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?$/.exec(text) ?? [];
  const inDay =
    1000 * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds?.replace(",", ".") ?? 0));
  // A time to the second may stand for the moment at which the page begins.
  const sinceBeginning = ((inDay - (page.began_ms % DAY_MS) + DAY_MS + 1000) % DAY_MS) - 1000;
  return Math.max(0, Math.round(RUN[0] / 1e6 + sinceBeginning) / 1000);
}

/** @param {"from" | "to"} key */
function timeBox(key) {
  const box = Object.assign(element("input", "time"), { placeholder: moment(RUN[key === "from" ? 0 : 1]) });
  box.addEventListener("input", () => box.setCustomValidity(""));
  box.addEventListener("change", () => {
    const [text, time] = [box.value.trim(), parseTime(box.value.trim())];
    const [from, to] = ["from", "to"].map((it, end) =>
      it === key ? time : Number(asked(it) || RUN[end] / 1e9),
    );
    const isSound = text === "" || (from < to && from < RUN[1] / 1e9 && to > RUN[0] / 1e9);
    const range = `${moment(RUN[0])} to ${moment(RUN[1])}`;
    box.setCustomValidity(
      isSound ? "" : `Give a start before the end, within ${range}: 2.5, 500ms or 10:03:20.`,
    );
    if (box.reportValidity()) change({ [key]: text && time }, box);
  });
  follow(box, [key], () => {
    box.value = asked(key) && `${asked(key)} s`;
    box.setCustomValidity("");
  });
  return element("label", "", `${key} `, box);
}

/** @returns {[string, string][]} */
function groupOptions() {
  const groups = new Set(stackData.sources.filter(isInProcess).map((source) => source.group));
  const names = [...groups.add(asked("group"))].filter(Boolean).sort();
  return [["", "All threads"], ...names.map((it) => /** @type {[string, string]} */ ([it, it]))];
}

/** @returns {[string, string][]} */
function processOptions() {
  const option = (/** @type {[number, string]} */ [pid, name]) =>
    /** @type {[string, string]} */ ([`${pid}`, `${name}, pid ${pid}${pid in page.views ? " (JVM)" : ""}`]);
  const jvmsFirst = page.processes.toSorted(([a], [b]) => Number(b in page.views) - Number(a in page.views));
  return [["", "All processes"], ...jvmsFirst.map(option)];
}

function measureButtons() {
  const buttons = page.measures.map(([id, label]) => {
    const made = button(label, () => change({ measure: id }, made));
    return follow(made, ["measure"], () => Object.assign(made, { ariaPressed: `${id === measure()}` }));
  });
  return Object.assign(element("div", "switch", ...buttons), { role: "group", ariaLabel: "Weigh stacks by" });
}

/** @param {string} key */
function focusName(key) {
  const pool = page.pool_names.find(
    ([pid, id]) => `${id}` === asked("pool") && ["", `${pid}`].includes(asked("pid")),
  );
  const names = {
    pool: pool?.[2],
    overhead: "the pool's own code",
    site: asked(key),
    frame: `through ${asked(key)}`,
  };
  return /** @type {Record<string, string | undefined>} */ (names)[key] ?? `${key} ${asked(key)}`;
}

/** Each takes its part of the focus away. */
export const focusChips = () =>
  FOCUS.filter(asked).map((key) => {
    const chip = button(`${focusName(key)} ×`, () => {
      const section = chip.closest("section");
      change({ [key]: null }, chip);
      section?.focus({ preventScroll: true });
    });
    return Object.assign(chip, { className: "chip", title: "Remove this filter" });
  });

export function drawToolbar() {
  const narrowing = [...SCOPE, ...FOCUS];
  const reset = button("Show all", () => change(without([...narrowing, ...EXPLORING]), reset));
  follow(reset, narrowing, () => Object.assign(reset, { disabled: !narrowing.some(asked) }));
  const ofAnotherProcess = without(["group", "shown-pool", "shown-jvm", ...FOCUS, ...EXPLORING]);
  return element(
    "div",
    "toolbar",
    ...(page.processes.length > 1 ? [menu("Process", ["pid"], processOptions, ofAnotherProcess)] : []),
    menu("Thread group", ["group", "pid"], groupOptions),
    element("span", "", timeBox("from"), " ", timeBox("to")),
    reset,
    measureButtons(),
  );
}

/** What says how the stacks are chosen, above each section that is made of them. */
export const stackOptions = () =>
  element(
    "div",
    "controls",
    Object.assign(redrawn(["pid", ...FOCUS], focusChips), { className: "chips" }),
    checkBox("native frames", "native", withNative),
    checkBox("idle waits", "idle", withIdle),
  );
