// A reporter for jest.
'use strict';
const { Results } = require('./tripline-common.cjs');

const STATUSES = { passed: 'pass', todo: 'todo', pending: 'skip', skipped: 'skip', disabled: 'skip' };

module.exports = class TriplineReporter {
  results = new Results();

  onRunStart() {
    this.results.begin();
  }

  onTestResult({ path, context }, file) {
    const result = this.results.of(path);
    const group = context.config.displayName?.name ?? '';
    for (const test of file.testResults) {
      result.cases.push({
        name: [...test.ancestorTitles, test.title].join(' > '),
        group,
        status: STATUSES[test.status] ?? 'fail',
        message: test.status === 'failed' ? test.failureMessages.join('\n') : undefined,
        ms: test.duration,
        wasRetried: test.invocations > 1,
      });
    }
    if (file.testExecError) result.failure = file.testExecError.message || file.failureMessage || 'jest failed';
    for (const { message } of file.console ?? []) this.results.addOutput(path, `${message}\n`);
    this.results.addOutput(path, file.failureMessage ?? '');
    result.ms += file.perfStats.end - file.perfStats.start;
    this.results.showProgress();
  }

  onRunComplete() {
    this.results.end();
  }
};
