// Records Jest from what `runCLI` of @jest/core returns, which leaves the user's reporters as they are.
"use strict";

const { Run, describe } = require("./record.cjs");

/** @typedef {InstanceType<typeof Run>} TestRun */

/** @type {TestRun | undefined} */
let current;

/** @param {string} file */
exports.selects = (file) => current?.selects(file) ?? true;

/**
 * Returns the module's exports with `runCLI` wrapped. The originals are read-only.
 * @param {any} core
 */
exports.wrap = (core) => {
  /** @param {any} options @param {string[]} projects */
  async function runCLI(options, projects) {
    const runsNoTests = options.listTests || options.showConfig || options.clearCache;
    const run = runsNoTests ? undefined : Run.start("jest");
    if (!run) return core.runCLI(options, projects);
    current = run;
    run.endOnExit({ mask: true });
    const changes = {};
    if (run.keepGoing) Object.assign(changes, { bail: 0, watch: false, watchAll: false });
    if (run.onlyFiles.size > 0) {
      const filter = options.filter ?? require.resolve("./jest-filter.cjs");
      // A few tests cannot reach the whole suite's coverage.
      Object.assign(changes, { filter, passWithNoTests: true, coverage: false, collectCoverage: false });
    }
    try {
      const outcome = await core.runCLI({ ...options, ...changes }, projects);
      record(run, outcome.results);
      return outcome;
    } catch (error) {
      run.problem(`jest stopped: ${describe(error)}`);
      throw error;
    }
  }
  return Object.defineProperties({}, { ...Object.getOwnPropertyDescriptors(core), runCLI: { value: runCLI, enumerable: true } });
};

/** @param {TestRun} run @param {any} results */
function record(run, results) {
  // Repeats of a name are numbered in this order, which must not depend on which worker was quicker.
  const project = (/** @type {any} */ file) => String(file.displayName?.name ?? "");
  const files = [...results.testResults].sort((first, second) => project(first).localeCompare(project(second)));
  for (const file of files) {
    for (const test of file.testResults) {
      const titles = [...test.ancestorTitles, test.title];
      if (test.status === "failed") run.test(file.testFilePath, titles, "failed", describe({ message: "", stack: test.failureMessages[0] }));
      else run.test(file.testFilePath, titles, test.status === "passed" && !test.failing ? "passed" : "skipped");
    }
    if (file.testExecError) {
      run.problem(`${file.testFilePath} failed outside its tests: ${describe(file.testExecError.message ? file.testExecError : file.failureMessage)}`);
    }
  }
  if (results.wasInterrupted || files.length < results.numTotalTestSuites) {
    run.problem(`jest stopped after ${files.length} of ${results.numTotalTestSuites} files`);
  }
  run.complete = true;
}
