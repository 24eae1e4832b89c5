// What the hooks for all runners share: tripline's orders, and the events that go back to it.
'use strict';
const fs = require('node:fs');
const path = require('node:path');

const PREFIX = 'TRIPLINE_NODE_';
const LONGEST_OUTPUT = 32000;
// Tests may replace these.
const { appendFileSync, writeSync, lstatSync, readdirSync } = fs;
const { stringify } = JSON;

const resultsFile = process.env[`${PREFIX}RESULTS`];
const isListing = `${PREFIX}LIST` in process.env;
const ownFolders = ['HOME', 'XDG_RUNTIME_DIR', 'TRIPLINE_ARTIFACTS'].map(name => process.env[name]).filter(Boolean);

/** Maps each path in the variables NAME_0, NAME_1 and so on to its number. */
function numberedPaths(name) {
  const numbers = new Map();
  for (const [variable, value] of Object.entries(process.env)) {
    if (variable.startsWith(`${PREFIX}${name}_`)) numbers.set(path.resolve(value), Number(variable.split('_').pop()));
  }
  return numbers;
}

const files = numberedPaths('FILE');
const helpers = numberedPaths('HELPER');
const withoutTests = numberedPaths('WITHOUT_TESTS');
const leftOut = numberedPaths('LEFT_OUT');
const configuredReporters = JSON.parse(process.env[`${PREFIX}REPORTERS`] ?? '[]');

/** Keeps the orders from the tests, which may start a runner of their own, or parse this one's arguments. */
function hideOrders() {
  const added = JSON.parse(process.env[`${PREFIX}ADDED`] ?? '[]');
  process.argv = process.argv.filter(word => !added.some(ending => word.endsWith(ending)));
  for (const variable of Object.keys(process.env)) {
    if (variable.startsWith(PREFIX)) delete process.env[variable];
  }
}

function send(event) {
  if (resultsFile) appendFileSync(resultsFile, `${stringify(event, wellFormed)}\n`);
}

/** Half of a surrogate pair is no text, and cannot be read back. */
function wellFormed(_, value) {
  return typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\uFFFD') : value;
}

/** A later answer replaces an earlier one. */
function answerListing(listing) {
  writeSync(1, `\ntripline-node: ${stringify(listing)}\n`);
}

/** A folder's time changes with every file that comes or goes, so a file that was removed again shows too. */
function stamps(entry) {
  try {
    const found = lstatSync(entry, { bigint: true });
    const inner = found.isDirectory() ? readdirSync(entry).map(name => stamps(path.join(entry, name))) : [];
    return [entry, found.ino, found.size, found.ctimeNs, ...inner].join('\n');
  } catch (error) {
    return `${entry} ${error.code}`;
  }
}

/** Gathers the results of one start, file by file. A file may run several times, once for each project. */
class Results {
  constructor() {
    this.byFile = new Map();
    this.failure = undefined;
  }

  /** Call this after the runner's own set-up, and before any file runs. */
  begin() {
    this.stamps ??= ownFolders.map(stamps).join('\n');
  }

  of(file) {
    if (!this.byFile.has(file)) this.byFile.set(file, { cases: [], output: '', ms: 0 });
    return this.byFile.get(file);
  }

  /** Only the end of a long output is kept. */
  addOutput(file, text) {
    const result = this.of(file);
    result.output += text;
    if (result.output.length > 2 * LONGEST_OUTPUT) result.output = result.output.slice(-LONGEST_OUTPUT);
  }

  /** Each call gives the start a new `timeout`. */
  showProgress() {
    send({ event: 'progress' });
  }

  /** Only the first call counts. */
  end() {
    if (this.hasEnded) return;
    this.hasEnded = true;
    for (const [file, result] of this.byFile) {
      const output = hasFailed(result) ? result.output : '';
      if (files.has(file)) send({ event: 'file', number: files.get(file), ...result, output });
    }
    const changedHome = this.stamps !== undefined && this.stamps !== ownFolders.map(stamps).join('\n');
    send({ event: 'end', failure: this.failure, changedHome });
  }
}

const hasFailed = result => result.failure !== undefined || result.cases.some(test => test.status === 'fail');

/** An error's message and stack. Anything can be thrown. */
function describe(error) {
  const message = String(error?.message ?? error);
  const stack = String(error?.stackStr ?? error?.stack ?? '');
  return stack.includes(message) ? stack : `${message}\n${stack}`;
}

module.exports = {
  Results, answerListing, configuredReporters, describe, files, hasFailed, helpers, hideOrders, isListing, leftOut,
  send, withoutTests,
};
