#!/usr/bin/env bash
# `init` and `test` on a project of vitest.
runner=vitest
. suites/lib/npm.sh
put vitest.config.mjs <<'JS'
export default { test: { globals: true, include: ['test/**/*.test.js'], coverage: { include: ['lib.js'], thresholds: { lines: 100 } } } }
JS
echo 'throw 1' | put other/left.test.js
check_results 'vitest'
check_troubles 'vitest run test'
check_floor 'vitest run --coverage'

adopt 'vitest run'
spec late.test.js "it('x', async () => { Promise.reject(new Error('late')); await new Promise(done => setTimeout(done, 50)) })"
check 'an error outside any case fails its file' exits 100 '2 passed, 1 failed' tested
spec late.test.js "let runs = 0; it('x', { retry: 1 }, () => assert.ok(runs++))"
check "the runner's own retry makes a file flaky" exits 0 flaky tested

spec late.test.js "it('red', () => assert.fail()); // $(printf %0999d 0): the largest file runs first"
adopt 'vitest run --bail 1 --no-file-parallelism'
check 'the files that the runner did not get to run after all' exits 100 '2 passed, 1 failed' tested
