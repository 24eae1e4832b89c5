// For mocha's `--require`. It lists the files, or has only the chosen ones run and reports them.
//
// mocha loads all files into one process, where a file without tests, or a hook outside any `describe`, serves all the
// others. Such files are *helpers*, and every start loads them.
'use strict';
const { realpathSync } = require('node:fs');
const { createRequire } = require('node:module');
const { Results, answerListing, describe, files, helpers, hideOrders, isListing, leftOut, withoutTests } =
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
    const countDeclared = () => suite.suites.length + suite.tests.length;
    // This answer stands if a file ends the process.
    answerListing({ files: found });
    const listing = { files: found.filter(file => leftOut.has(file)), helpers: [], withoutTests: [] };
    for (const file of found.filter(file => !leftOut.has(file))) {
      const [declared, hooks] = [countDeclared(), countHooks()];
      // Its tests then count as those of the file that required it.
      const wasLoaded = file in require.cache;
      let holdsTests = true;
      try {
        this.files = [file];
        await load.call(this);
        holdsTests = countDeclared() > declared;
      } catch {
        // It fails as a test, with this error.
      }
      if (holdsTests) listing.files.push(file);
      else if (!wasLoaded) listing.withoutTests.push(file);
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
    const unlisted = [...this.suite.suites, ...this.suite.tests].find(item => withoutTests.has(item.file));
    if (unlisted) results.failure = `${unlisted.file} declares tests, and had none when it was listed`;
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
  let currentFile;
  for (const event of ['suite', 'test']) {
    runner.on(event, ({ file }) => {
      if (file !== currentFile) results.showProgress();
      currentFile = file;
    });
  }
  for (const stream of files.size > 1 ? [process.stdout, process.stderr] : []) {
    const { write } = stream;
    stream.write = function (chunk, ...rest) {
      results.addOutput(currentFile, chunk);
      return write.call(this, chunk, ...rest);
    };
  }
  const add = (test, status, message) => {
    // A retry is a copy of its test.
    awaited.delete(test.retriedTest?.() ?? test);
    const result = results.of(test.file);
    const name = test.titlePath().join(' > ');
    result.cases.push({ name, status, message, ms: test.duration, wasRetried: test.currentRetry() > 0 });
    result.ms += test.duration ?? 0;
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
    results.addOutput(test.file, `${text}\n\n`);
  });
  runner.once('end', () => {
    if (failedFiles.size === 0) {
      for (const test of [...awaited]) add(test, 'skip', 'another test has `.only`');
      for (const file of files.keys()) results.of(file);
    }
    currentFile = undefined;
    // After a failure, `--bail` or a hook may have ended the run before these files' turn.
    for (const { file } of awaited) {
      if (!failedFiles.has(file)) results.byFile.delete(file);
    }
    results.end();
  });
}
