// Records `node --test`. The runner starts a process for each file, and each of those reports its own tests: the runner
// takes a file that exits early for one that passed.
"use strict";

const path = require("node:path");
const { Readable } = require("node:stream");
const { Run, describe, hideHooks } = require("./record.cjs");

/** @typedef {InstanceType<typeof Run>} TestRun */

/**
 * Listens to the stream that feeds the reporters. Adding a reporter by its flag would displace the user's.
 * @param {(type: string, data: any) => void} listener
 */
function listen(listener) {
  const prototype = /** @type {any} */ (Readable.prototype);
  const inherited = Object.getPrototypeOf(prototype);
  /** @type {unknown} */
  let first;
  /** @this {unknown} @param {unknown} type @param {any[]} rest */
  function emit(type, ...rest) {
    if (typeof type === "string" && type.startsWith("test:") && this?.constructor.name === "TestsStream") {
      // A later stream belongs to a test that calls run().
      first ??= this;
      if (this === first) listener(type, rest[0]);
    }
    return inherited.emit.call(this, type, ...rest);
  }
  Object.defineProperty(prototype, "emit", { value: emit, writable: true, configurable: true });
}

/**
 * @param {TestRun} run
 * @param {string} [entry] The file that holds all of these tests, if there is one.
 * @returns {(type: string, data: any) => void}
 */
function testRecorder(run, entry) {
  /** @type {string[]} */
  const titles = [];
  return (type, data) => {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") return;
    const file = entry ?? data.file ?? "";
    const name = [...titles.slice(0, data.nesting), data.name];
    const error = data.details?.error;
    const isSuite = data.details?.type === "suite";
    const message = error ? describe(error.cause ?? error) : "";
    if (data.skip !== undefined || data.todo !== undefined) {
      if (!isSuite) run.test(file, name, "skipped");
    } else if (isSuite || (error && data.name === file)) {
      if (error && error.failureType !== "subtestsFailed") run.problem(`${file}: "${name.join(" > ")}" failed outside its tests: ${message}`);
    } else {
      run.test(file, name, error ? "failed" : "passed", message);
    }
  };
}

/**
 * Errors outside tests, and missed coverage thresholds, come only as notes at the top level.
 * @param {string} type
 * @param {any} data
 */
function isComplaint(type, data) {
  return type === "test:diagnostic" && data.nesting === 0 && /^(Error: |Warning: .*(uncaughtException|unhandledRejection))/s.test(data.message);
}

/** In the process of one test file. */
function recordFile() {
  const file = path.resolve(process.argv[1] ?? "");
  const run = new Run("node --test");
  hideHooks();
  if (!run.selects(file)) {
    run.write({ event: "end", status: 0, tests: 0 });
    process.exit(0);
  }
  const record = testRecorder(run, file);
  /** @type {string[]} */
  const complaints = [];
  listen((type, data) => {
    record(type, data);
    if (isComplaint(type, data)) complaints.push(data.message);
    if (type === "test:plan" && data.nesting === 0) run.complete = true;
  });
  let drained = false;
  process.on("beforeExit", () => {
    drained = true;
  });
  run.endOnExit({
    mask: false,
    adjust(status) {
      const usesRunner = /** @type {any} */ (process).moduleLoadList.includes("NativeModule test");
      if (!run.complete && run.count === 0 && status === 0 && (drained || !usesRunner)) {
        // A plain script is one test.
        if (!usesRunner) run.test(file, [path.basename(file)], "passed");
        run.complete = true;
      }
      if (!run.complete) run.problem(`${file} exited with status ${status} before its tests ended`);
      if (status !== 0 && complaints.length > 0) run.problem(`${file}: ${complaints[0]}`);
      return status;
    },
  });
}

/** In the process that has the `--test` flag. */
function recordRunner() {
  const run = new Run("node --test");
  const runsTestsItself = /test-isolation[= ]none/.test(`${process.execArgv.join(" ")} ${process.env.NODE_OPTIONS}`);
  const record = testRecorder(run);
  if (runsTestsItself) hideHooks();
  let failed = false;
  /** @type {string[]} */
  const complaints = [];
  /** @type {Map<string, string>} */
  const errorOutput = new Map();
  listen((type, data) => {
    if (runsTestsItself) record(type, data);
    if (isComplaint(type, data)) complaints.push(data.message);
    if (type === "test:plan" && data.nesting === 0) run.complete = true;
    if (type === "test:stderr") {
      const file = path.resolve(data.file);
      errorOutput.set(file, `${errorOutput.get(file) ?? ""}${data.message}`.slice(-4000));
    }
    if (type === "test:fail" && data.todo === undefined) {
      failed = true;
      if (data.nesting === 0 && path.resolve(data.name) === data.file) {
        run.problem(`${data.file} failed outside its tests: ${describe(errorOutput.get(data.file) ?? data.details.error)}`);
      }
    }
  });
  run.endOnExit({
    mask: true,
    adjust(status) {
      if (status !== 0 && complaints.length > 0) run.problem(complaints[0]);
      // The files' own runs account for the tests that failed.
      return failed && !runsTestsItself ? 0 : status;
    },
  });
}

module.exports = { recordFile, recordRunner };
