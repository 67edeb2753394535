// A module for Jest's `filter` option, which keeps the files of the chosen tests.
"use strict";

/** @param {string[]} files */
module.exports = async (files) => {
  const chosen = files.filter((file) => require("./jest.cjs").selects(file));
  // Jest 30 looks for paths in this list, and earlier versions for objects.
  return { filtered: chosen.flatMap((file) => [file, { test: file }]) };
};
