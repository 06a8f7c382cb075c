// The call tree behind the flame graph: the selected stacks merged by method or by line, where each call lies, and which ones a search finds.

import { tree } from "./tree.js";

/** @typedef {{ call: number, start: number, width: number }} Box its start and width are shares of the graph's width */
/** @typedef {ReturnType<Calls["search"]>} Found */

/** Calls are numbered with callees after their caller. Call 0 stands for all of them. */
export class Calls {
  /**
   * @param {Float64Array} own the amount of each node of the tree
   * @param {Int32Array} nodeCallers
   * @param {typeof tree.methods} names nodes of one name under one call are one call
   */
  constructor(own, nodeCallers, names) {
    const sums = own.slice();
    let used = 1;
    for (let node = tree.size - 1; node > 0; node--) {
      sums[nodeCallers[node]] += sums[node];
      if (sums[node] > 0) used++;
    }
    this.nodeCallers = nodeCallers;
    this.names = names;
    this.size = 1;
    this.totals = new Float64Array(used).fill(sums[0], 0, 1);
    this.own = new Float64Array(used);
    this.callers = new Int32Array(used);
    this.depths = new Int32Array(used);
    /** The heaviest of each call's nodes. */
    this.nodes = new Int32Array(used);
    this.firstCallees = new Int32Array(used);
    this.nextSiblings = new Int32Array(used);
    /** A hash table of the calls by their callers and names. A `Map` takes ten times as long. */
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(2 * used)));
    const callOf = new Int32Array(tree.size);
    for (let node = 1; node < tree.size; node++) {
      if (sums[node] === 0) continue;
      const caller = callOf[nodeCallers[node]];
      const slot = this.slot(caller, node);
      this.slots[slot] ||= this.add(caller, node);
      const call = this.slots[slot];
      callOf[node] = call;
      this.totals[call] += sums[node];
      this.own[call] += own[node];
      if (sums[node] > sums[this.nodes[call]]) this.nodes[call] = node;
    }
  }

  /** @type {(caller: number, node: number) => number} */
  slot(caller, node) {
    const [name, mask] = [this.names.ids[tree.frameOf[node]], this.slots.length - 1];
    const hash = Math.imul(Math.imul(caller, 0x9e3779b1) ^ name, 0x85ebca6b);
    for (let at = (hash ^ (hash >>> 15)) & mask; ; at = (at + 1) & mask) {
      const call = this.slots[at];
      if (call === 0 || (this.callers[call] === caller && this.nameId(call) === name)) return at;
    }
  }

  /** @type {(caller: number, node: number) => number} */
  add(caller, node) {
    const call = this.size++;
    this.callers[call] = caller;
    this.depths[call] = this.depths[caller] + 1;
    this.nodes[call] = node;
    this.nextSiblings[call] = this.firstCallees[caller];
    this.firstCallees[caller] = call;
    return call;
  }

  /** @param {number} call */
  nameId(call) {
    return this.names.ids[tree.frameOf[this.nodes[call]]];
  }

  /** @param {number} call */
  name(call) {
    return this.names.names[this.nameId(call)];
  }

  /** @param {number} call */
  tier(call) {
    return tree.frames[tree.frameOf[this.nodes[call]]][2];
  }

  /**
   * The call that a node of the tree is merged into, or else the nearest caller that there is.
   * @param {number} node
   */
  callOf(node) {
    const path = [];
    for (let each = node; each > 0 && each < tree.size; each = this.nodeCallers[each]) path.push(each);
    let call = 0;
    for (const each of path.reverse()) {
      const callee = this.slots[this.slot(call, each)];
      if (callee === 0) break;
      call = callee;
    }
    return call;
  }

  /**
   * The heaviest first.
   * @param {number} call
   */
  callees(call) {
    const all = [];
    for (let each = this.firstCallees[call]; each > 0; each = this.nextSiblings[each]) all.push(each);
    return all.sort((a, b) => this.totals[b] - this.totals[a] || a - b);
  }

  /** @type {(call: number, caller: number) => boolean} */
  isWithin(call, caller) {
    let each = call;
    while (each > caller) each = this.callers[each];
    return each === caller;
  }

  /**
   * What to draw at each depth when `focus` fills the width: its callers, itself, and its callees of at least the share `least`.
   * Narrower ones are there too if they lead to a match, but not their callees.
   * @param {number} focus
   * @param {number} least
   * @param {Found | undefined} found
   */
  layOut(focus, least, found) {
    /** @type {Box[][]} */
    const rows = [];
    for (let call = focus, depth = this.depths[focus]; depth >= 0; call = this.callers[call]) {
      rows[depth--] = [{ call, start: 0, width: 1 }];
    }
    for (;;) {
      const next = [];
      for (let { call: caller, start, width: room } of rows[rows.length - 1]) {
        for (const call of room >= least ? this.callees(caller) : []) {
          const width = this.totals[call] / this.totals[focus];
          if (width >= least || found?.leadsToMatch[call]) next.push({ call, start, width });
          start += width;
        }
      }
      if (next.length === 0) return rows;
      rows.push(next);
    }
  }

  /**
   * A stack with several matches counts once in the total. The outermost matches are listed, the heaviest first.
   * @param {(name: string) => boolean} finds
   */
  search(finds) {
    const hits = this.names.names.map((name) => finds(name) || finds(name.replace(/:\d+$/, "")));
    const matches = (/** @type {number} */ call) => call > 0 && hits[this.nameId(call)];
    const [isInside, leadsToMatch] = [new Uint8Array(this.size), new Uint8Array(this.size)];
    const outermost = [];
    for (let call = 1; call < this.size; call++) {
      leadsToMatch[call] = Number(matches(call));
      isInside[call] = isInside[this.callers[call]] | leadsToMatch[call];
      if (isInside[call] && !isInside[this.callers[call]]) outermost.push(call);
    }
    for (let call = this.size - 1; call > 0; call--) leadsToMatch[this.callers[call]] |= leadsToMatch[call];
    outermost.sort((a, b) => this.totals[b] - this.totals[a] || a - b);
    return {
      matches,
      leadsToMatch,
      outermost,
      total: outermost.reduce((sum, it) => sum + this.totals[it], 0),
    };
  }
}
