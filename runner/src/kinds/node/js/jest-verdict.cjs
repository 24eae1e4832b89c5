// Stands in for the next reporter of jest's configuration, which the command line has replaced.
//
// One with `getLastError` can fail the run, and so must run. The others would only write reports of some of the files.
'use strict';
const { configuredReporters } = require('./tripline-common.cjs');

module.exports = function (globalConfig, _, context) {
  const [path, options] = configuredReporters.shift();
  const exported = require(path);
  const Reporter = exported.default ?? exported;
  return Reporter.prototype.getLastError ? new Reporter(globalConfig, options, context) : {};
};
