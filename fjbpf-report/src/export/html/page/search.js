// Matches names as the terminal view's search does.

/**
 * Finds a part of a name in any case or, if the text has a `*`, the whole name as a glob: `*` stops at a dot, and `**` does
 * not. A slash stands for a dot too.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
export function matcher(text) {
  const literal = text
    .trim()
    .replace(/[\\^$.+?()[\]{}|]/g, "\\$&")
    .replaceAll("/", "[/.]");
  const glob = literal.replace(/\*+/g, (stars) => (stars === "*" ? "[^.]*" : ".*"));
  const pattern = new RegExp(text.includes("*") ? `^${glob}$` : literal, "i");
  return (name) => pattern.test(name);
}
