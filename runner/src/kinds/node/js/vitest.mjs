// A reporter for vitest. It lists the files, or has only the chosen ones run and reports them.
import { createRequire } from 'node:module';

const { Results, answerListing, describe, files, hasFailed, hideOrders, isListing } =
  createRequire(import.meta.url)('./tripline-common.cjs');

/** Before vitest 3, a specification is a pair of a project and a file. */
const fileOf = specification => specification.moduleId ?? specification[1];
const describeAll = errors => errors.map(error => [describe(error), error?.diff].filter(Boolean).join('\n')).join('\n');

export default class TriplineReporter {
  results = new Results();

  onInit(vitest) {
    hideOrders();
    this.vitest = vitest;
    const { results } = this;
    // On the command line a path is only a filter, which other files may match too.
    const { sequence } = vitest.config;
    sequence.sequencer = class extends sequence.sequencer {
      sort(specifications) {
        results.begin();
        return super.sort(specifications.filter(specification => files.has(fileOf(specification))));
      }
    };
  }

  // These two come before any global set-up. The second is for versions before 3.
  onTestRunStart(specifications) {
    this.onPathsCollected(specifications.map(fileOf));
  }

  onPathsCollected(paths) {
    if (!isListing) return;
    const { coverage } = this.vitest.config;
    // Before vitest 1, the thresholds lie among the other settings.
    const hasOldThreshold = ['lines', 'branches', 'functions', 'statements', '100'].some(name => coverage[name]);
    const hasThreshold = hasOldThreshold || Object.keys(coverage.thresholds ?? {}).length > 0;
    answerListing({ files: paths, hasFloor: Boolean(coverage.enabled) && hasThreshold });
    process.exit(0);
  }

  onUserConsoleLog({ taskId, content }) {
    const task = this.vitest.state.idMap.get(taskId);
    if (task) this.results.addOutput((task.file ?? task).filepath, content);
  }

  onTaskUpdate(updates) {
    const isEndOfFile = ([id, result]) =>
      ['pass', 'fail', 'skip'].includes(result?.state) && this.vitest.state.idMap.get(id)?.filepath;
    if (updates.some(isEndOfFile)) this.results.showProgress();
  }

  // Again the second is for versions before 3.
  onTestRunEnd(_, errors) {
    this.onFinished(undefined, errors);
  }

  onFinished(_, errors = []) {
    if (this.results.hasEnded) return;
    const { results, vitest } = this;
    const ran = vitest.state.getFiles().filter(file => file.result);
    for (const file of ran) {
      const result = results.of(file.filepath);
      result.ms += (file.result.duration ?? 0) + (file.collectDuration ?? 0) + (file.setupDuration ?? 0);
      addSuite(result, file, [], file.projectName ?? '');
      if (!files.has(file.filepath) && result.cases.some(test => test.status !== 'skip')) {
        results.failure = `vitest ran ${file.filepath}, which it was not asked to`;
      }
    }
    // Under `--bail`, vitest calls the tests that it did not get to skipped.
    const mayHaveBailed = vitest.config.bail > 0 && [...results.byFile.values()].some(hasFailed);
    for (const [file, result] of results.byFile) {
      const looksSkipped = result.cases.length === 0 || result.cases.some(test => test.status === 'skip');
      const isCutShort = result.isCutShort || (mayHaveBailed && looksSkipped);
      if (isCutShort && !hasFailed(result)) results.byFile.delete(file);
    }
    if (errors.length > 0 && !vitest.config.dangerouslyIgnoreUnhandledErrors) results.failure = describeAll(errors);
    results.end();
  }
}

function addSuite(result, suite, titles, group) {
  if (suite.result?.errors?.length) {
    const text = describeAll(suite.result.errors);
    result.failure ??= text;
    result.output += `${text}\n`;
  }
  for (const task of suite.tasks) {
    const path = [...titles, task.name];
    if (task.type === 'suite') addSuite(result, task, path, group);
    else addTest(result, task, path.join(' > '), group);
  }
}

function addTest(result, test, name, group) {
  const { state, errors = [], duration, retryCount, note } = test.result ?? {};
  const status = ['skip', 'todo'].includes(test.mode) ? test.mode : state;
  if (!['pass', 'fail', 'skip', 'todo'].includes(status)) {
    result.isCutShort = true;
    return;
  }
  const message = status === 'fail' ? describeAll(errors) : note;
  result.cases.push({ name, group, status, message, ms: duration, wasRetried: retryCount > 0 });
  if (status === 'fail') result.output += `FAIL ${name}\n${message}\n\n`;
}
