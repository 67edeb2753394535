// Records Mocha from its runner's events. In parallel mode those come from every worker.
"use strict";

const { Run, describe } = require("./record.cjs");

/** @typedef {InstanceType<typeof Run>} TestRun */

/** @param {any} Mocha */
exports.patch = (Mocha) => {
  /** @type {TestRun | undefined} */
  let run;
  /** @type {unknown} */
  let owner;
  /** @type {(status: number) => number} */
  let finish = (status) => status;

  /** Loading the files is part of the run. Any other instance belongs to a test. @param {unknown} mocha */
  function runOf(mocha) {
    if (!owner) {
      owner = mocha;
      run = Run.start("mocha");
      run?.endOnExit({ mask: true, adjust: (/** @type {number} */ status) => finish(status) });
    }
    return mocha === owner ? run : undefined;
  }

  const { loadFilesAsync, run: runTests } = Mocha.prototype;
  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = async function (/** @type {unknown[]} */ ...options) {
      const run = runOf(this);
      try {
        return await loadFilesAsync.apply(this, options);
      } catch (error) {
        run?.problem(`a test file did not load: ${describe(error)}`);
        throw error;
      }
    };
  }

  Mocha.prototype.run = function (/** @type {((failures: number) => void) | undefined} */ done) {
    const run = runOf(this);
    if (!run || run.complete) return runTests.call(this, done);
    prepare(run, this);
    const results = new Results(run);
    finish = (status) => results.write(status);
    // The runner's first events may come before run() returns it, but never before it makes its reporter.
    const Reporter = this._reporter;
    this._reporter = function (/** @type {any} */ runner, /** @type {unknown} */ options) {
      results.listen(runner);
      return new Reporter(runner, options);
    };
    return runTests.call(this, (/** @type {number} */ failures) => {
      results.end(failures);
      done?.(failures);
    });
  };
};

/** @param {TestRun} run @param {any} mocha */
function prepare(run, mocha) {
  if (run.keepGoing) mocha.options.bail = false;
  if (run.onlyFiles.size > 0) {
    mocha.options.failZero = false;
    // Otherwise every file loads, since one may hold hooks or globals that the others need.
    if (mocha.options.parallel) mocha.files = mocha.files.filter((/** @type {string} */ file) => run.selects(file));
  }
  const suites = [mocha.suite];
  for (const suite of suites) {
    suites.push(...suite.suites);
    if (run.onlyFiles.size > 0) suite.tests = suite.tests.filter((/** @type {any} */ test) => run.selects(test.file ?? ""));
    if (run.keepGoing) Object.defineProperty(suite, "_bail", { get: () => false, set() {} });
  }
}

/** A test can fail after it passed, as when it calls `done` twice, so results are written only at the end. */
class Results {
  /** @param {TestRun} run */
  constructor(run) {
    this.run = run;
    /** @type {Map<unknown, Parameters<TestRun["test"]>>} */
    this.tests = new Map();
    this.failures = 0;
    /** @type {any} */
    this.runner = undefined;
  }

  /** @param {any} runner */
  listen(runner) {
    this.runner = runner;
    runner.on("pass", (/** @type {any} */ test) => this.note(test, "passed"));
    runner.on("pending", (/** @type {any} */ test) => this.note(test, "skipped"));
    runner.on("fail", (/** @type {any} */ test, /** @type {unknown} */ error) => {
      this.failures += 1;
      if (test.type === "test") this.note(test, "failed", describe(error));
      else this.run.problem(`${test.title} failed: ${describe(error)}`);
    });
  }

  /** @param {any} test @param {"passed" | "failed" | "skipped"} result */
  note(test, result, message = "") {
    if (this.tests.get(test)?.[2] !== "failed") this.tests.set(test, [test.file ?? "", test.titlePath(), result, message]);
  }

  /** @param {number} failures */
  end(failures) {
    const { total, _abort: aborted } = this.runner;
    if (aborted || this.tests.size < total) this.run.problem(`mocha stopped after ${this.tests.size} of ${total} tests`);
    if (failures > this.failures) this.run.problem("mocha failed outside its tests, as in a global fixture");
    this.run.complete = true;
  }

  /** @param {number} status */
  write(status) {
    for (const test of this.tests.values()) this.run.test(...test);
    // The status is the number of failures, unless something went wrong after the last test.
    if (this.run.complete && status > 1 && status !== Math.min(this.failures, 255)) this.run.problem(`mocha exited with status ${status}`);
    return status;
  }
}
