// For `node --require`: lists the files that `node --test` would run. Node cannot be asked, so this copies its search.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { answerListing } = require('./tripline-common.cjs');

/** Up to Node 20. An operand is a file or a folder. */
function walk(entry, isInTestFolder, isOperand) {
  const name = path.basename(entry);
  const found = fs.statSync(entry, { throwIfNoEntry: isOperand });
  if (found?.isDirectory()) {
    if (name === 'node_modules' && !isOperand) return [];
    const takesAll = isInTestFolder || name === 'test';
    return fs.readdirSync(entry).flatMap(inner => walk(path.join(entry, inner), takesAll, false));
  }
  const hasTestName = /^(test|test-.+|.+[._-]test)\.[cm]?js$/.test(name);
  return found && (isOperand || hasTestName || (isInTestFolder && /\.[cm]?js$/.test(name))) ? [entry] : [];
}

/** In later versions, an operand is a glob. */
function glob(operands) {
  // The program tsx has a pattern of its own.
  const isTsx = process.execArgv.some(word => word.includes('tsx/dist/preflight'));
  const endings = process.features.typescript || isTsx ? 'js,mjs,cjs,ts,mts,cts' : 'js,mjs,cjs';
  const patterns = operands.length > 0 ? operands : [`**/{test,test/**/*,test-*,*[._-]test}.{${endings}}`];
  return fs.globSync(patterns, { exclude: entry => path.basename(entry) === 'node_modules' });
}

// Node has taken its own options out, and has made the first operand absolute.
const operands = process.argv.slice(1).map((word, at) => (at === 0 ? path.relative('.', word) || '.' : word));
const takesGlobs = parseInt(process.versions.node) > 20;
const starts = operands.length > 0 ? operands : ['.'];
const files = takesGlobs ? glob(operands) : starts.flatMap(start => walk(path.resolve(start), false, true));
answerListing({ files: files.map(file => path.resolve(file)), operands: operands.length, takesGlobs });
process.exit(0);
