// Prints what the Firefox Profiler's own command line makes of a profile, as JSON.
// It drops the samples' weights when it merges threads, so with "weighted" it is asked about each in turn.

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

/** It gives its daemon half a second to start, which a busy machine may not allow. That daemon is then ended, and another tried. */
function load(tries = 10) {
  try {
    run("load", process.argv[2]);
  } catch (error) {
    const [, pid] = /did not become ready.*running as pid (\d+)/s.exec(`${error}`) ?? [];
    if (!pid || tries === 1) throw error;
    process.kill(Number(pid));
    load(tries - 1);
  }
}

try {
  load();
  /** @type {{threads: {threadHandle: string}[]}} */
  const { threads } = ask("list");
  const handles = threads.map((thread) => thread.threadHandle);
  const among = (/** @type {string} */ handle) => ["--include-idle", "--thread", handle];
  const { categoryBreakdown, context } = ask("samples", ...among(handles.join(",")));
  const selections = process.argv[3] === "weighted" ? handles : [handles.join(",")];
  const answers = selections.map((handle) => ask("functions", "--limit", "0", ...among(handle)));
  const found = { functions: answers.flatMap((it) => it.functions), weightType: answers[0].weightType };
  console.log(JSON.stringify({ ...found, threads, ...categoryBreakdown, range: context.rootRange }));
} finally {
  run("stop", "--all");
  rmSync(sessions, { recursive: true });
}
