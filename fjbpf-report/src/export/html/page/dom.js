// Builds the page's elements. Every string becomes text, and never markup.

import { addressWith, asked, change, follow, goTo } from "./address.js";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {(Node | string)[]} parts */
export const note = (...parts) => element("p", "note", ...parts);

/**
 * Draws a part, or says why it is missing.
 * @template {object} Data
 * @param {Data | string} data
 * @param {(data: Data) => Node[]} draw
 */
export const orWhy = (data, draw) => (typeof data === "string" ? [note(data)] : draw(data));

/**
 * Draws a part again whenever one of these keys of the address changes.
 * @param {string[]} keys
 * @param {() => (Node | string)[]} draw
 */
export function redrawn(keys, draw) {
  const box = element("div");
  return follow(box, keys, () => box.replaceChildren(...draw()));
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action) {
  const made = element("button", "", label);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string} label
 * @param {string} section
 * @param {import("./address.js").Changes} changes
 */
export function link(label, section, changes = {}) {
  const made = element("a", "", label);
  made.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goTo(made.hash);
  });
  return follow(made, "all", () => made.setAttribute("href", addressWith(changes, section)));
}

/**
 * @param {string} label
 * @param {string} key of the address
 * @param {import("./address.js").Changes} also what typing changes beside its key
 */
export function searchBox(label, key, also = {}) {
  const box = Object.assign(element("input"), { type: "search", placeholder: label, ariaLabel: label });
  box.addEventListener("input", () => change({ [key]: box.value, ...also }, box, true));
  return follow(box, [key], () => {
    if (box.value !== asked(key)) box.value = asked(key);
  });
}

/**
 * @param {string} label
 * @param {string} key of the address
 * @param {() => boolean} isOn
 */
export function checkBox(label, key, isOn) {
  const box = Object.assign(element("input"), { type: "checkbox" });
  box.addEventListener("change", () => change({ [key]: Number(box.checked) }, box));
  follow(box, [key], () => Object.assign(box, { checked: isOn() }));
  return element("label", "", box, ` ${label}`);
}

/**
 * @param {string} label
 * @param {string[]} keys of the address: the one that it sets, and any that its options depend on
 * @param {() => [value: string, label: string][]} options the first holds unless another is asked for
 * @param {import("./address.js").Changes} also what a new choice changes beside its key
 */
export function menu(label, keys, options, also = {}) {
  const made = Object.assign(element("select"), { ariaLabel: label });
  made.addEventListener("change", () => change({ ...also, [keys[0]]: made.value }, made));
  return follow(made, keys, () => {
    const chosen = asked(keys[0]);
    made.replaceChildren(
      ...options().map(([value, text]) => new Option(text, value, false, value === chosen)),
    );
  });
}

/**
 * Shows one of several things at a time. All choosers of one key agree.
 * @template Item
 * @param {string} key of the address
 * @param {Item[]} items
 * @param {(item: Item) => string} name
 * @param {(item: Item) => Node[]} draw
 * @param {string[]} keys that the drawing depends on
 */
export function chooser(key, items, name, draw, keys = []) {
  const names = items.map(name);
  const options = () => names.map((it, at) => /** @type {[string, string]} */ ([at ? `${at}` : "", it]));
  return [
    items.length > 1 ? menu("Which to show", [key], options) : element("h3", "", names[0]),
    redrawn([key, ...keys], () => draw(items[Number(asked(key))] ?? items[0])),
  ];
}

/** @param {[colour: string, label: string][]} entries each colour is a property of the style sheet */
export function legend(entries) {
  const keys = entries.map(([name, label]) => {
    const swatch = element("i");
    swatch.style.background = `var(--${name})`;
    return element("span", "", swatch, label);
  });
  return element("div", "legend", ...keys);
}

const tooltip = Object.assign(element("div", "tooltip"), { hidden: true, role: "tooltip" });
const hideTooltip = () => Object.assign(tooltip, { hidden: true });
// A finger has begun to scroll, or to tap something else.
addEventListener("pointercancel", hideTooltip);
addEventListener("pointerdown", hideTooltip, { capture: true });

/**
 * Describes whatever is under the pointer, or was tapped.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string[] | undefined} describe gives a heading, and lines to follow it
 */
export function describeOnHover(target, describe) {
  const show = (/** @type {PointerEvent} */ event) => {
    const [heading, ...lines] = describe(event.offsetX, event.offsetY) ?? [];
    tooltip.hidden = heading === undefined;
    tooltip.replaceChildren(
      element("b", "", heading ?? ""),
      ...lines.map((line) => element("div", "", line)),
    );
    document.body.append(tooltip);
    const { clientWidth, clientHeight } = document.documentElement;
    const isLow = event.clientY + tooltip.offsetHeight + 24 > clientHeight;
    const left = Math.max(0, Math.min(event.clientX + 12, clientWidth - tooltip.offsetWidth - 8));
    tooltip.style.translate = `${left}px ${event.clientY + (isLow ? -tooltip.offsetHeight - 12 : 18)}px`;
  };
  target.addEventListener("pointermove", show);
  target.addEventListener("pointerdown", show);
  target.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideTooltip());
}
