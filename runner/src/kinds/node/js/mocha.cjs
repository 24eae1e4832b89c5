// For mocha's `--require`. It lists the files, or has only the chosen ones run and reports them.
//
// mocha loads all files into one process, where a file without tests, or a hook outside any `describe`, serves all the
// others. Such files are *helpers*, and every start loads them.
'use strict';
const { realpathSync } = require('node:fs');
const { createRequire } = require('node:module');
const { Results, answerListing, describe, files, helpers, hideOrders, isListing, leftOut } =
  require('./tripline-common.cjs');

// Under `--parallel`, mocha's workers load this file too, and get no orders.
if (isListing || files.size > 0) {
  hideOrders();
  const { prototype } = createRequire(realpathSync(process.argv[1]))('mocha');
  (isListing ? listInsteadOfRunning : runOnlyChosenFiles)(prototype);
}

function listInsteadOfRunning(prototype) {
  const load = prototype.loadFilesAsync ?? prototype.loadFiles;
  prototype.loadFilesAsync = prototype.run = async function () {
    const { suite, files: found } = this;
    const countHooks = () => [suite._beforeAll, suite._beforeEach, suite._afterEach, suite._afterAll].flat().length;
    // This answer stands if a file ends the process.
    answerListing({ files: found });
    const listing = { files: found.filter(file => leftOut.has(file)), helpers: [] };
    for (const file of found.filter(file => !leftOut.has(file))) {
      const [tests, hooks] = [suite.total(), countHooks()];
      let holdsTests = true;
      try {
        this.files = [file];
        await load.call(this);
        holdsTests = suite.total() > tests;
      } catch {
        // It fails as a test, with this error.
      }
      if (holdsTests) listing.files.push(file);
      if (!holdsTests || countHooks() > hooks) listing.helpers.push(file);
    }
    answerListing(listing);
    process.exit(0);
  };
}

function runOnlyChosenFiles(prototype) {
  const { loadFilesAsync, run } = prototype;
  const results = new Results();
  const chooseFiles = mocha => {
    results.begin();
    mocha.files = mocha.files.filter(file => files.has(file) || helpers.has(file));
  };
  prototype.loadFilesAsync = function (...options) {
    chooseFiles(this);
    return loadFilesAsync.apply(this, options);
  };
  prototype.run = function (...callback) {
    chooseFiles(this);
    const isWanted = item => files.has(item.file) || !helpers.has(item.file);
    this.suite.suites = this.suite.suites.filter(isWanted);
    this.suite.tests = this.suite.tests.filter(isWanted);
    const awaited = testsToRun(this);
    const runner = run.apply(this, callback);
    follow(runner, results, awaited);
    return runner;
  };
}

/** The tests that match `--grep`. Under `--parallel` none is known. */
function testsToRun({ suite, options: { grep, invert } }) {
  const tests = new Set();
  suite.eachTest(test => {
    if (!grep || (test.fullTitle().search(grep) >= 0) !== Boolean(invert)) tests.add(test);
  });
  return tests;
}

function follow(runner, results, awaited) {
  const failedFiles = new Set();
  let lastFile;
  const add = (test, status, message) => {
    // A retry is a copy of its test.
    awaited.delete(test.retriedTest?.() ?? test);
    const result = results.of(test.file);
    const name = test.titlePath().join(' > ');
    result.cases.push({ name, status, message, ms: test.duration, wasRetried: test.currentRetry() > 0 });
    result.ms += test.duration ?? 0;
    if (test.file !== lastFile) results.fileEnded();
    lastFile = test.file;
  };
  runner.on('pass', test => add(test, 'pass'));
  runner.on('pending', test => add(test, 'skip'));
  runner.on('fail', (test, error) => {
    const message = describe(error);
    const text = `${test.titlePath().join(' > ')}: ${message}`;
    failedFiles.add(test.file);
    if (!files.has(test.file)) results.failure ??= text;
    else if (test.type === 'hook') results.of(test.file).failure ??= text;
    else add(test, 'fail', message);
    results.of(test.file).output += `${text}\n\n`;
  });
  runner.once('end', () => {
    if (failedFiles.size === 0) {
      for (const test of [...awaited]) add(test, 'skip', 'another test has `.only`');
      for (const file of files.keys()) results.of(file);
    }
    // After a failure, `--bail` or a hook may have ended the run before these files' turn.
    for (const { file } of awaited) {
      if (!failedFiles.has(file)) results.byFile.delete(file);
    }
    results.end();
  });
}
