#!/usr/bin/env bash
# `init` and `test` on a project of mocha.
runner=mocha
. suites/lib/npm.sh
check_results 'mocha --recursive'
check_troubles 'mocha test/*.js'
check_floor 'c8 --check-coverage --lines 100 --include lib.js mocha'

spec c.test.js "require('../lib.js'); it('x', () => { used(); rare() })"
adopt 'c8 --100 --include lib.js mocha' 'tests = ["test/*.js"]'
git -C "$project" add -A
git -C "$project" commit -qm 'Cover all'
spec c.test.js "require('../lib.js'); it('x', () => { used() })"
check 'a changed test file selects the floor too' exits 100 '1 passed, 1 failed' tested --changed --base HEAD
forget c.test.js

for name in a b; do
  spec "$name.test.js" "it('x', done => { setTimeout(done, 20) })"
done
echo 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500)' | put slow.js
adopt 'mocha --require ./slow.js' 'reuse-process = false'
check 'a note names the line that saves the start-up' exits 0 'reuse-process = true' tested
spec b.test.js "it('x', done => { fs.writeFile(os.homedir() + '/mine', '', done) })"
check 'a file that changes its HOME' exits 0 '2 passed' tested
check 'rules that note out' lacks 'reuse-process' "$report"

adopt 'c8 mocha'
echo 'before(() => { globalThis.ready = true })' | put test/setup.js
spec b.test.js "it('fine', () => assert.ok(ready))"
check 'c8 without a floor adds no test, nor does a helper' prints $'test/a.test.js\ntest/b.test.js' listed
check 'a file that runs alone has its helpers' exits 0 '1 passed' tested test/b.test.js

for name in c d; do
  spec "$name.test.js" "it('x', () => { if (globalThis.seen) process.exit(3); globalThis.seen = true })"
done
check 'files that fail only together fail the run' exits 100 'does not fail alone' tested
spec c.test.js "it('x', () => { require('child_process').spawn('sleep', ['60'], { stdio: 'ignore' }).unref(); globalThis.seen = true })"
spec d.test.js "it('x', () => assert.ok(!globalThis.seen))"
check 'a forgiven leak hides no failure' exits 100 "left \`sleep 60\` running" tested
spec c.test.js "if (fs.existsSync(os.tmpdir() + '/made')) it('red', () => assert.fail())"
forget d.test.js
adopt 'mocha' "setup = 'touch \$TMPDIR/made'"
check 'tests that the listing could not see fail the run' exits 100 'had none when it was listed' tested
spec c.test.js "describe('c', () => { it('red', () => assert.fail()) })"
spec d.test.js "describe('d', () => { it('later', () => {}) })"
adopt 'mocha --bail'
check 'a file that the runner did not get to runs after all' exits 100 '3 passed, 1 failed' tested
has_case 'test/d.test.js::d > later' pass
spec c.test.js "it.only('x', () => {})"
check 'what .only leaves out is no pass' exits 0 '1 passed; 3 skipped' tested

for name in c d; do
  spec "$name.test.js" "it('quick', () => {}); it('x', done => { setTimeout(done, 6000) }).timeout(0)"
done
adopt 'mocha' 'timeout = "10s"'
check 'each file of a start gets the whole timeout' exits 0 '4 passed' tested
