// Node.js loads this into every process of the test command. It attaches to those that are test runners.
"use strict";

const folder = process.env.CONSORT_TEST_RECORD;
if (folder && require("node:worker_threads").isMainThread) {
  require("./exit.cjs");
  if (process.env.NODE_TEST_CONTEXT) {
    require("./node-test.cjs").recordFile();
  } else if (process.execArgv.includes("--test")) {
    require("./node-test.cjs").recordRunner();
  } else {
    // The shim took itself off PATH. This may be a package manager, whose scripts need it again.
    const shim = `${folder}/bin/node`;
    const entries = (process.env.PATH ?? "").split(":");
    if (!entries.includes(shim)) process.env.PATH = [shim, ...entries].join(":");
    watchModules();
    if (/\/vitest(\.mjs)?$/.test(process.argv[1] ?? "")) require("./vitest.cjs").attach();
  }
}

/** Jest and Mocha are often started by other tools, such as react-scripts or nyc, so they are found as they load. */
function watchModules() {
  const { prototype } = /** @type {any} */ (require("node:module"));
  const { load } = prototype;
  prototype.load = function (/** @type {string} */ file) {
    const result = load.call(this, file);
    if (/\/@jest\/core\/build\/(index|jest)\.js$/.test(file)) this.exports = require("./jest.cjs").wrap(this.exports);
    if (/\/mocha\/lib\/mocha\.c?js$/.test(file)) require("./mocha.cjs").patch(this.exports);
    return result;
  };
}
