#!/usr/bin/env bash
# `init` and `test` on a project of mocha.
runner=mocha
. suites/lib/npm.sh
check_results 'mocha --recursive'
check_troubles 'mocha test/*.js'
check_floor 'c8 --check-coverage --lines 100 --include lib.js mocha'

adopt 'c8 mocha'
echo 'before(() => { globalThis.ready = true })' | put test/setup.js
spec b.test.js "it('fine', () => assert.ok(ready))"
check 'c8 without a floor adds no test, nor does a helper' prints $'test/a.test.js\ntest/b.test.js' listed
check 'a file that runs alone has its helpers' exits 0 '1 passed' tested test/b.test.js

for name in c d; do
  spec "$name.test.js" "it('x', () => { if (globalThis.seen) process.exit(3); globalThis.seen = true })"
done
check 'files that fail only together fail the run' exits 100 'does not fail alone' tested
spec c.test.js "describe('c', () => { it('red', () => assert.fail()) })"
spec d.test.js "describe('d', () => { it('later', () => {}) })"
adopt 'mocha --bail'
check 'a file that the runner did not get to runs after all' exits 100 '3 passed, 1 failed' tested
has_case 'test/d.test.js::d > later' pass
spec c.test.js "it.only('x', () => {})"
check 'what .only leaves out is no pass' exits 0 '1 passed; 3 skipped' tested

for name in c d e; do
  spec "$name.test.js" "it('x', done => { setTimeout(done, 4000) }).timeout(0)"
done
adopt 'mocha' 'timeout = "10s"'
check 'each file of a start gets the whole timeout' exits 0 '5 passed' tested
