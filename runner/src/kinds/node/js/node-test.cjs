// For a file of `node --test`: both a reporter, and a module for `--require` that sees the file exit half-way.
'use strict';
const path = require('node:path');
const { isMainThread } = require('node:worker_threads');
const { Results, describe, files, hideOrders, send } = require('./tripline-common.cjs');

// With `--test`, the file runs in a child, which needs the orders too.
if (isMainThread && files.size > 0 && !process.execArgv.includes('--test')) {
  hideOrders();
  send({ event: 'load' });
  const { exit } = process;
  process.exit = function (...code) {
    const caller = String(new Error().stack).split('\n')[2] ?? '';
    const declaresTests = process.moduleLoadList.includes('NativeModule internal/test_runner/harness');
    if (declaresTests && !caller.includes('node:internal/test_runner/')) send({ event: 'exit' });
    return exit.apply(this, code);
  };
}

/** A reason may be empty. */
const isSet = mark => mark !== undefined && mark !== false;

// Node loads a reporter only for a file that declares a test.
module.exports = async function* report(events) {
  send({ event: 'progress' });
  const [file] = files.keys();
  const results = new Results();
  const result = results.of(file);
  const titles = [];
  for await (const { type, data } of events) {
    if (type === 'test:start') titles[data.nesting] = data.name;
    // Under `--test-force-exit`, the process does not wait for the last event.
    if (type === 'test:plan' && data.nesting === 0) results.end();
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const { name, nesting, skip, todo, details } = data;
    const status = isSet(todo) ? 'todo' : type === 'test:fail' ? 'fail' : isSet(skip) ? 'skip' : 'pass';
    const reason = typeof skip === 'string' ? skip : undefined;
    const message = status === 'fail' ? describe(details.error?.cause ?? details.error) : reason;
    const fullName = [...titles.slice(0, nesting), name].join(' > ');
    if (nesting === 0 && path.resolve(name) === file) {
      // Node stands in for a file that did not load, or has no test.
      if (status === 'fail') result.failure = message;
      else result.isPlain = true;
    } else if (details.type !== 'suite' || status === 'skip') {
      result.cases.push({ name: fullName, status, message, ms: details.duration_ms });
    } else if (status === 'fail') {
      result.failure ??= `${fullName}: ${message}`;
    }
  }
  yield '';
};
