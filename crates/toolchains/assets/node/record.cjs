// Writes one run of a test runner to the event log.
"use strict";

// Taken now, since tests may replace them with mocks.
const { appendFileSync, openSync, readFileSync, realpathSync, writeSync } = require("node:fs");
const { stringify } = JSON;
const path = require("node:path");
const { afterExitListeners } = require("./exit.cjs");

const folder = path.dirname(__dirname);

/** @typedef {{ keepGoing: boolean, only: { file: string, name: string }[] }} Settings */

class Run {
  /** @param {string} runner */
  constructor(runner) {
    /** @type {Settings} */
    const settings = JSON.parse(readFileSync(path.join(folder, "settings.json"), "utf8"));
    this.keepGoing = settings.keepGoing;
    this.onlyFiles = new Set(settings.only.map((test) => realPath(test.file)));
    this.id = `${process.pid}-${process.hrtime.bigint()}`;
    this.count = 0;
    /** Whether the runner has reported the end of its tests. */
    this.complete = false;
    this.log = openSync(path.join(folder, "events.jsonl"), "a");
    this.write({ event: "start", runner });
  }

  /**
   * Starts a run, unless this runner was itself started by a test.
   * @param {string} runner
   */
  static start(runner) {
    if (!process.env.CONSORT_TEST_RECORD) return undefined;
    hideHooks();
    return new Run(runner);
  }

  /** @param {object} fields */
  write(fields) {
    const line = stringify({ run: this.id, ...fields }, (_, value) => (typeof value === "string" ? printable(value) : value));
    writeSync(this.log, `${line}\n`);
  }

  /** @param {string} file */
  selects(file) {
    return this.onlyFiles.size === 0 || this.onlyFiles.has(realPath(file));
  }

  /**
   * @param {string} file
   * @param {string[]} titles Those of the groups around the test, then its own.
   * @param {"passed" | "failed" | "skipped"} result
   */
  test(file, titles, result, message = "") {
    this.count += 1;
    this.write({ event: "test", file, name: titles.join(" > "), result, message });
  }

  /** @param {string} message */
  problem(message) {
    this.write({ event: "problem", message });
  }

  /**
   * Reports the end when the process exits, if the runner got that far.
   * @param {{ mask: boolean, adjust?: (status: number) => number }} options `adjust` gives the status to record.
   */
  endOnExit({ mask, adjust = (status) => status }) {
    afterExitListeners(() => {
      const status = adjust(Number(process.exitCode ?? 0));
      if (!this.complete) return;
      this.write({ event: "end", status, tests: this.count });
      if (mask && this.keepGoing && Number(process.exitCode ?? 0) !== 0) {
        appendFileSync(path.join(folder, "masked"), "");
        process.exitCode = 0;
      }
    });
    process.on("uncaughtExceptionMonitor", (error) => {
      if (process.listenerCount("uncaughtException") === 0) this.problem(`an error was not handled: ${describe(error)}`);
    });
  }
}

/** Gives tests, and the programs that they start, the user's own environment. */
function hideHooks() {
  const { env } = process;
  const own = `${env.CONSORT_TEST_RECORD}/`;
  const others = (list = "") => list.split(":").filter((entry) => !entry.startsWith(own)).join(":");
  const values = {
    NODE_OPTIONS: (env.NODE_OPTIONS ?? "").replace(env.CONSORT_NODE_OPTION ?? "", "").trim(),
    PATH: others(env.PATH),
    PYTHONPATH: others(env.PYTHONPATH),
    CONSORT_NODE_OPTION: "",
    CONSORT_TEST_RECORD: "",
  };
  for (const [name, value] of Object.entries(values)) {
    if (value) env[name] = value;
    else delete env[name];
  }
}

/**
 * An error's message, and the top of its trace without the frames of Node.js and of dependencies.
 * @param {any} error
 */
function describe(error) {
  const stack = String(error?.stack ?? "");
  const message = String(error?.message ?? error);
  const lines = (stack.includes(message) ? stack : `${message}\n${stack}`).split("\n");
  const isFrame = (/** @type {string} */ line) => /^\s+at /.test(line);
  const frames = lines.filter((line) => isFrame(line) && !/node_modules|node:|<anonymous>\)/.test(line) && !line.includes(folder));
  const text = lines.filter((line) => !isFrame(line)).join("\n").trim();
  return [text.slice(0, 1100), ...frames.slice(0, 4).map((frame) => frame.trim())].join("\n");
}

/**
 * Lone surrogates are not valid in the log.
 * @param {string} text
 */
function printable(text) {
  return text.slice(0, 20000).replace(/\p{Surrogate}/gu, "\uFFFD");
}

/** @param {string} file */
function realPath(file) {
  try {
    return realpathSync(file);
  } catch {
    return file;
  }
}

exports.Run = Run;
exports.describe = describe;
exports.hideHooks = hideHooks;
