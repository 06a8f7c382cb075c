// Holds all the stacks as one tree. Node 0 calls the roots, and every other node comes after its caller.

import { stackData } from "./data.js";

const JAVA_TIERS = ["interpreted", "compiled", "inlined"];

/** Gives equal texts one number. */
function numbered(/** @type {string[]} */ texts) {
  /** @type {Map<string, number>} */
  const known = new Map();
  const ids = Int32Array.from(texts, (it) => known.get(it) ?? known.set(it, known.size).size - 1);
  return { ids, names: [...known.keys()], known };
}

class Tree {
  /** @param {StackData} data */
  constructor({ frames, callers, node_frames }) {
    /** The last is that of node 0. */
    this.frames = frames.concat([["all", null, "gap", false]]);
    /** The frames by their methods, and by their lines, as `Main.run:42`. */
    this.methods = numbered(this.frames.map(([name]) => name));
    this.lines = numbered(this.frames.map(([name, line]) => (line === null ? name : `${name}:${line}`)));
    this.size = callers.length + 1;
    this.frameOf = new Int32Array(this.size).fill(frames.length);
    this.frameOf.set(node_frames, 1);
    this.callers = new Int32Array(this.size);
    /** The same, without the native frames that start a Java thread. */
    this.javaCallers = new Int32Array(this.size);
    const isJava = this.frames.map(([, , tier]) => JAVA_TIERS.includes(tier));
    const isStart = new Uint8Array(this.size).fill(1, 0, 1);
    for (let node = 1; node < this.size; node++) {
      const [caller, frame] = [node - callers[node - 1], this.frameOf[node]];
      this.callers[node] = caller;
      this.javaCallers[node] = isStart[caller] && isJava[frame] ? 0 : caller;
      isStart[node] = Number(isStart[caller] && !isJava[frame] && this.frames[frame][2] !== "gap");
    }
  }

  /** @param {number} node */
  line(node) {
    return this.lines.names[this.lines.ids[this.frameOf[node]]];
  }

  /**
   * For each node: the nearest that fits among itself and its callers, or else 0.
   * @param {(frame: Frame, line: string) => boolean} fits
   */
  innermost(fits) {
    const hits = this.frames.map((frame, at) => fits(frame, this.lines.names[this.lines.ids[at]]));
    const found = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      found[node] = hits[this.frameOf[node]] ? node : found[this.callers[node]];
    }
    return found;
  }
}

export const tree = new Tree(stackData);
