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

echo "module.exports = class { constructor() { require('fs').writeFileSync('report.xml', '') } }" | put writes.js
put judges.js <<'JS'
module.exports = class {
  constructor(_, options) { this.options = options }
  onTestResult({ path }) { if (path.endsWith(this.options.against)) this.error = new Error('no') }
  getLastError() { return this.error }
}
JS
echo "module.exports = { roots: ['test'], reporters: ['default', './writes.js', ['./judges.js', { against: 'b.test.js' }]] }" |
  put jest.config.js
adopt jest
check 'a reporter can fail the run, and one that only writes does not run' exits 100 '1 passed, 1 failed' tested
