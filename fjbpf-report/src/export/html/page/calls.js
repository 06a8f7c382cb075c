// The call tree behind the flame graph: where each call lies, and which ones a search finds.

/** Calls are numbered with callees after their caller. Call 0 stands for all of them. */
export class Calls {
  /** @param {Flame} flame */
  constructor(flame) {
    const size = flame.depths.length + 1;
    /** @type {Flame} */
    this.flame = flame;
    this.totals = new Float64Array(size);
    this.totals.set(flame.totals, 1);
    /** Each call's left edge, in the unit of the totals. */
    this.starts = new Float64Array(size);
    this.callers = new Int32Array(size);
    /** The first call that is not among each one's callees, however deep. */
    this.ends = new Int32Array(size).fill(size);
    const [open, edges] = [[0], [0]];
    for (let call = 1; call < size; call++) {
      const depth = this.depth(call);
      while (open.length > depth) this.ends[open.pop() ?? 0] = call;
      this.callers[call] = open[depth - 1];
      this.starts[call] = edges[depth] = edges[depth - 1];
      edges[depth - 1] += this.totals[call];
      open.push(call);
    }
    this.totals[0] = edges[0];
  }

  /** @param {number} call */
  depth(call) {
    return call === 0 ? 0 : this.flame.depths[call - 1] + 1;
  }

  /**
   * @param {number} call
   * @returns {[name: string, tier: string]}
   */
  frame(call) {
    return call === 0 ? ["all", "gap"] : this.flame.kinds[this.flame.frames[call - 1]];
  }

  /**
   * The calls to draw when `focus` fills the width: its callers, itself, and its callees of at least `least`.
   * @param {number} focus
   * @param {number} least
   */
  visible(focus, least) {
    const calls = [];
    for (let call = focus; call > 0; call = this.callers[call]) calls.push(this.callers[call]);
    for (let call = focus; call < this.ends[focus]; ) {
      if (this.totals[call] >= least) calls.push(call++);
      else call = this.ends[call];
    }
    return calls;
  }

  /**
   * A stack with several matches counts once in the total.
   * @param {string} wanted in lower case
   */
  search(wanted) {
    const hits = this.flame.kinds.map(([name]) => name.toLowerCase().includes(wanted));
    const matches = (/** @type {number} */ call) => call > 0 && hits[this.flame.frames[call - 1]];
    const outermost = [];
    for (let call = 1; call < this.ends[0]; call = matches(call) ? this.ends[call] : call + 1) {
      if (matches(call)) outermost.push(call);
    }
    return { matches, outermost, total: outermost.reduce((sum, call) => sum + this.totals[call], 0) };
  }
}
