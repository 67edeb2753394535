// Node.js loads this into every process of the test command. It attaches to those that are test runners.
"use strict";

const folder = process.env.CONSORT_TEST_RECORD;
if (folder && require("node:worker_threads").isMainThread) {
  if (process.env.NODE_TEST_CONTEXT) {
    require("./node-test.cjs").recordFile();
  } else if (process.execArgv.includes("--test")) {
    require("./node-test.cjs").recordRunner();
  } else {
    // The shim took itself off PATH. This may be a package manager, whose scripts need it again.
    const shim = `${folder}/bin/node`;
    const entries = (process.env.PATH ?? "").split(":");
    if (!entries.includes(shim)) process.env.PATH = [shim, ...entries].join(":");
  }
}
