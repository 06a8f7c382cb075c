// Prints what the Firefox Profiler's own command line makes of a profile, as JSON.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// It holds a socket, whose path must be short.
const sessions = mkdtempSync(join(tmpdir(), "fjbpf-firefox-"));

/** @param {string[]} words */
const run = (...words) =>
  execFileSync(process.execPath, [join(import.meta.dirname, "node_modules/.bin/profiler-cli"), ...words], {
    env: { ...process.env, PROFILER_CLI_SESSION_DIR: sessions },
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });

/** @param {string[]} words */
const ask = (...words) => JSON.parse(run("thread", ...words, "--json"));

try {
  run("load", process.argv[2]);
  /** @type {{threads: {threadHandle: string}[]}} */
  const { threads } = ask("list");
  const all = ["--include-idle", "--thread", threads.map((thread) => thread.threadHandle).join(",")];
  const { functions, weightType, context } = ask("functions", "--limit", "0", ...all);
  const { categories } = ask("samples", ...all).categoryBreakdown;
  console.log(JSON.stringify({ threads, functions, weightType, categories, range: context.rootRange }));
} finally {
  run("stop", "--all");
  rmSync(sessions, { recursive: true });
}
