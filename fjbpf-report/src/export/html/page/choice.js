// Tells what the address asks for: which stacks, and how they are weighed.

import { asked } from "./address.js";
import { page, stackData } from "./data.js";
import { bytes, duration, percent } from "./format.js";

/** These keys narrow every section that can be narrowed. Times are seconds from the start of the run. */
export const SCOPE = ["pid", "group", "from", "to"];
/** These narrow only the stacks. A link from a finding or a row sets them. */
export const FOCUS = ["task", "executor", "pool", "overhead", "site", "frame"];
const IN_BYTES = ["alloc", "live", "native-memory"];
export const WEIGHING = ["measure", "idle", "native"];
export const SELECTING = [...SCOPE, ...FOCUS, ...WEIGHING];

/** @param {string[]} keys */
export const without = (keys) => Object.fromEntries(keys.map((key) => [key, null]));

export const measure = () =>
  page.measures.find(([id]) => id === asked("measure"))?.[0] ?? page.opening_measure;
export const withIdle = () => (asked("idle") ? asked("idle") === "1" : page.with_idle);
export const withNative = () => asked("native") === "1";
export const weighedBy = () => page.measures.find(([id]) => id === measure())?.[2] ?? "";

/** @param {number} value of the chosen measure */
export const amount = (value) => (IN_BYTES.includes(measure()) ? bytes : duration)(value);

/** @type {(part: number, whole: number) => string} */
export const amountOf = (part, whole) => `${amount(part)}, ${percent(part / whole)}`;

/** In nanoseconds from the start of the run: all that the page holds. */
export const RUN = [page.from_ns, page.from_ns + page.duration_ns];
export const FIRST_STEP = Math.floor(RUN[0] / stackData.step_ns);
export const STEP_COUNT = Math.max(1, Math.ceil(RUN[1] / stackData.step_ns) - FIRST_STEP);

/** @param {number} step */
export const stepStart = (step) =>
  Math.min(Math.max((FIRST_STEP + step) * stackData.step_ns, RUN[0]), RUN[1]);

/** The first step that the chosen time reaches into, and the one after the last. */
export function chosenSteps() {
  const step = (/** @type {string} */ key) =>
    Math.round(Number.parseFloat(asked(key)) * 1e9) / stackData.step_ns - FIRST_STEP;
  const [from, to] = [Math.floor(step("from")), Math.ceil(step("to"))];
  return [Math.max(from || 0, 0), to < STEP_COUNT ? Math.max(to, 0) : STEP_COUNT];
}

export const chosenTime = () => chosenSteps().map(stepStart);
export const hasTimeRange = () => chosenSteps()[0] > 0 || chosenSteps()[1] < STEP_COUNT;
/** Whether only a part of a process is chosen. */
export const isNarrowed = () => hasTimeRange() || asked("group") !== "";
