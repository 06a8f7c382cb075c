// Makes the links that lead to stacks.

import { FOCUS, without } from "./choice.js";
import { page } from "./data.js";
import { element, link } from "./dom.js";
import { tree } from "./tree.js";

/** What a new selection leaves behind. */
export const EXPLORING = ["zoom", "search", "match"];

/**
 * A link to a method or a line adds to the present focus. Any other takes its place.
 * @param {string} label
 * @param {Target} target
 */
export function stacksLink(label, target) {
  const isRefining = Object.keys(target).every((key) => key === "frame");
  /** @type {Target} */
  const pid = page.processes.length > 1 ? {} : { pid: null };
  const changes = { ...without(isRefining ? EXPLORING : [...EXPLORING, ...FOCUS]), ...target, ...pid };
  return link(label, "stacks", changes);
}

/** @param {string} line */
export const hasStacks = (line) => tree.lines.known.has(line);

/**
 * Makes a link of each line of code that a sentence names.
 * @param {string} text
 * @param {Target} target without the line
 */
export const withLinks = (text, target) =>
  text
    .split(/([\p{L}\p{N}_$.<>]+:\d+)/u)
    .map((part, at) => (at % 2 && hasStacks(part) ? stacksLink(part, { ...target, frame: part }) : part));

const USERS_LINES = new Set(
  tree.frames.flatMap(([, line, , isUsers], at) =>
    isUsers && line !== null ? [tree.lines.names[tree.lines.ids[at]]] : [],
  ),
);
/** A longer stack is cut in its middle. */
const MOST_FRAMES = 200;

/**
 * A stack that opens on a click, innermost frame first. The user's own lines stand out.
 * @param {string} title
 * @param {() => string[]} frames root first
 * @param {Target} target of a frame's link, without the frame
 */
export function stackListing(title, frames, target, open = false) {
  const item = (/** @type {string} */ frame) => {
    const name = hasStacks(frame) ? stacksLink(frame, { ...target, frame }) : frame;
    return element("li", USERS_LINES.has(frame) ? "users" : "", name);
  };
  const made = Object.assign(element("details", "stack", element("summary", "", title)), { open });
  const fill = () => {
    if (!made.open || made.children.length > 1) return;
    const [all, half] = [frames().toReversed(), MOST_FRAMES / 2];
    const cut = `… ${all.length - MOST_FRAMES} more frames`;
    const shown = all.length > MOST_FRAMES ? [...all.slice(0, half), cut, ...all.slice(-half)] : all;
    made.append(element("ol", "", ...shown.map(item)));
  };
  made.addEventListener("toggle", fill);
  fill();
  return made;
}
