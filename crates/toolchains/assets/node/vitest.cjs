// Records Vitest from the state that it keeps, once its run has ended.
"use strict";

const { pathToFileURL } = require("node:url");
const { Run, describe } = require("./record.cjs");

/** @typedef {InstanceType<typeof Run>} TestRun */

exports.attach = () => {
  Object.defineProperty(globalThis, Symbol.for("consort.vitest"), { value: patch });
  const modules = /** @type {any} */ (require("node:module"));
  const loader = require.resolve("./vitest-loader.cjs");
  // The first versions of registerHooks() break some CommonJS modules, and later versions deprecate register().
  if (parseInt(process.versions.node) >= 25) modules.registerHooks({ load: require(loader).loadSync });
  else modules.register?.(pathToFileURL(loader));
};

/** @param {any} Vitest */
function patch(Vitest) {
  const { start, runFiles } = Vitest.prototype;
  Vitest.prototype.start = async function (/** @type {unknown[]} */ ...filters) {
    const run = Run.start("vitest");
    if (!run) return start.apply(this, filters);
    run.endOnExit({ mask: true });
    prepare(run, this);
    let expected = 0;
    this.runFiles = async (/** @type {any[]} */ files, /** @type {unknown[]} */ ...rest) => {
      const chosen = files.filter((file) => run.selects(file.moduleId ?? file[1]));
      expected = chosen.length;
      if (expected > 0) return runFiles.call(this, chosen, ...rest);
    };
    try {
      const outcome = await start.apply(this, filters);
      record(run, this, expected);
      return outcome;
    } catch (error) {
      if (/** @type {any} */ (error)?.code === "VITEST_FILES_NOT_FOUND") run.complete = true;
      else run.problem(`vitest stopped: ${describe(error)}`);
      throw error;
    }
  };
}

/** @param {TestRun} run @param {any} vitest */
function prepare(run, vitest) {
  for (const { config } of [vitest, ...(vitest.projects ?? [])]) {
    if (run.keepGoing) Object.assign(config, { bail: 0, watch: false });
    // A few tests cannot reach the whole suite's coverage.
    if (run.onlyFiles.size > 0 && config.coverage) config.coverage.enabled = false;
  }
}

/** @param {TestRun} run @param {any} vitest @param {number} expected How many files were to run. */
function record(run, vitest, expected) {
  /** @type {any[]} */
  const files = vitest.state.getFiles();
  for (const error of vitest.state.getUnhandledErrors()) run.problem(`an error was not handled: ${describe(error)}`);
  for (const file of files) recordTask(run, file, file, file.projectName ? [file.projectName] : []);
  if (vitest.isCancelling || files.length < expected) run.problem("vitest stopped before its last test");
  run.complete = true;
}

/** @param {TestRun} run @param {any} file @param {any} task @param {string[]} titles */
function recordTask(run, file, task, titles) {
  const state = task.result?.state ?? task.mode;
  const error = task.result?.errors?.[0];
  if (task.tasks) {
    if (error) run.problem(`${[file.filepath, ...titles].join(" > ")} failed outside its tests: ${describe(error)}`);
    for (const child of task.tasks) recordTask(run, file, child, [...titles, child.name]);
  } else if (state === "fail") {
    run.test(file.filepath, titles, "failed", [describe(error), error?.diff ?? ""].join("\n"));
  } else if (state === "pass") {
    run.test(file.filepath, titles, task.fails ? "skipped" : "passed");
  } else if (state === "skip" || state === "todo") {
    run.test(file.filepath, titles, "skipped");
  } else {
    run.problem(`vitest did not finish "${titles.join(" > ")}" in ${file.filepath}`);
  }
}
