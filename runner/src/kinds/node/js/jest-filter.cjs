// For jest's `--filter`: of the files that jest finds, only the chosen ones run.
'use strict';
const { files, hideOrders } = require('./tripline-common.cjs');

hideOrders();

module.exports = async found => {
  const chosen = found.filter(file => files.has(file));
  // jest 30 reads paths, and earlier versions objects. Each passes over the other form.
  return { filtered: [...chosen, ...chosen.map(test => ({ test }))] };
};
