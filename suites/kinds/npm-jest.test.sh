#!/usr/bin/env bash
# `init` and `test` on a project of jest.
runner=jest
. suites/lib/npm.sh
put jest.config.js <<'JS'
module.exports = { testPathIgnorePatterns: ['other'], collectCoverageFrom: ['lib.js'], coverageThreshold: { global: { lines: 100 } } }
JS
echo 'throw 1' | put other/left.test.js
check_results 'jest --ci'
check "jest's cache is kept" test -d "$project/node_modules/.cache/jest"
check_troubles 'node --experimental-vm-modules node_modules/jest/bin/jest.js --maxWorkers 2 test'
check_floor 'jest --coverage'
