// For the hooks that Node's runners load. `.ci/run` installs these packages, and names them in NODE_PATH.
module.exports = [require('@eslint/js').configs.recommended, { languageOptions: { globals: require('globals').node } }];
