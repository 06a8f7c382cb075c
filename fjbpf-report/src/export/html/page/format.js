// Shows figures as the rest of fjbpf does.

/**
 * @param {number} value
 * @param {string[]} units each a thousand times the last
 */
function threeDigits(value, units) {
  let [scaled, unit] = [value, 0];
  while (scaled >= 999.5 && unit + 1 < units.length) {
    [scaled, unit] = [scaled / 1000, unit + 1];
  }
  return `${unit === 0 || scaled >= 99.95 ? Math.round(scaled) : scaled.toPrecision(3)} ${units[unit]}`;
}

/** @param {number} nanos */
export const duration = (nanos) => threeDigits(nanos, ["ns", "µs", "ms", "s"]);

/** @param {number} nanos from the start of the run */
export const moment = (nanos) => `${Number((nanos / 1e9).toFixed(3))} s`;

/** @param {number} amount */
export const bytes = (amount) => threeDigits(amount, ["B", "kB", "MB", "GB", "TB"]);

/** @param {number} value */
export const count = (value) => value.toLocaleString("en-US");

/** @param {number} share from 0 to 1 */
export const percent = (share) =>
  share > 0 && share < 0.0005 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`;

/** @param {PoolWorker} worker */
export const workerName = (worker) => (worker.helper ? `${worker.name} (helper)` : worker.name);
