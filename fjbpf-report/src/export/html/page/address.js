// Keeps all of the page's state in its address, as `#section&key=value&…`, and tells those who follow a key when it changes.

/** @typedef {Record<string, string | number | null>} Changes null and "" take a key out */

function parseAddress() {
  const [, section, rest] = /^#?(?:([\w-]*)(?:&|$))?(.*)/.exec(location.hash) ?? [];
  return { section: section ?? "", values: new URLSearchParams(rest) };
}

let address = parseAddress();
/** The keys of the last change, if the next change of the same keys is to take its place in the history. */
let lastGesture = "";
/** @type {WeakMap<Element, () => void>} */
const followers = new WeakMap();

/** @param {string} key */
export const asked = (key) => address.values.get(key) ?? "";

/**
 * @param {Changes} changes
 * @param {string} section
 */
export function addressWith(changes, section) {
  const values = new URLSearchParams(address.values);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") values.delete(key);
    else values.set(key, `${value}`);
  }
  return `#${[section, `${values}`].filter(Boolean).join("&")}`;
}

function refresh() {
  address = parseAddress();
  // Outer ones come first, and may replace those inside them.
  for (const node of document.querySelectorAll("[data-follows]")) {
    if (node.isConnected) followers.get(node)?.();
  }
}

/**
 * @param {Changes} changes
 * @param {Element} control the address then opens at its section
 * @param {boolean} isTyped a word that is typed is one step in the history
 */
export function change(changes, control, isTyped = false) {
  const next = addressWith(changes, control.closest("section")?.id ?? address.section);
  const gesture = isTyped ? `${Object.keys(changes)[0]}` : "";
  if (next === location.hash) return;
  history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](true, "", next);
  lastGesture = gesture;
  refresh();
}

/** Also moves the keyboard there. */
export function showSection() {
  const section = document.getElementById(address.section);
  if (section) section.scrollIntoView();
  else scrollTo(0, 0);
  section?.focus({ preventScroll: true });
}

/** @param {string} next */
export function goTo(next) {
  if (next !== location.hash) history.pushState(true, "", next);
  lastGesture = "";
  refresh();
  showSection();
}

/**
 * Calls `update` now, and whenever one of the keys changes while `node` is on the page. A node has one follower.
 * @template {HTMLElement} Follower
 * @param {Follower} node
 * @param {string[] | "all"} keys
 * @param {() => void} update
 */
export function follow(node, keys, update) {
  /** @type {string | undefined} */
  let last;
  const check = () => {
    const now = keys === "all" ? `${address.values}` : JSON.stringify(keys.map(asked));
    if (now === last) return;
    last = now;
    update();
  };
  node.dataset.follows = "";
  followers.set(node, check);
  check();
  return node;
}

/**
 * Keeps a result until one of the keys changes.
 * @template Result
 * @param {string[]} keys
 * @param {() => Result} work
 */
export function remembered(keys, work) {
  /** @type {[string, Result] | undefined} */
  let last;
  return () => {
    const now = JSON.stringify(keys.map(asked));
    if (last?.[0] !== now) last = [now, work()];
    return last[1];
  };
}

addEventListener("popstate", ({ state }) => {
  lastGesture = "";
  refresh();
  // The browser itself goes back to where the page was scrolled. An address that was typed has no such place.
  if (!state && address.section) showSection();
});
