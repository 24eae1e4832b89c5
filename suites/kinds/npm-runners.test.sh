#!/usr/bin/env bash
# `init` and `test` on projects of vitest and jest, as they come from npm.
. suites/lib/kinds.sh
echo node_modules >> "$project/.gitignore"
cp -a "$TRIPLINE_NODE_MODULES" "$project/node_modules"
put tests/a.test.js <<JS
test('fine', () => {});
describe('group', () => { test('red', () => expect(1).toBe(2)) });
test.skip('skips', () => {});
JS
echo "test('escapes', () => { try { require('fs').writeFileSync('$home/.claude/settings.json', '') } catch {} })" | put tests/escapes.test.js
echo "test('first', () => {}); test('leaves', () => process.exit(0))" | put tests/exits.test.js
echo "test('fine', () => {})" | put tests/fine.test.js
echo 'this is no (JavaScript' | put tests/broken.test.js
echo "test('never', () => { throw 1 })" | put tests/other/left.test.js
echo 'export default { test: { globals: true, include: ["tests/*.test.js"] } }' | put vitest.config.mjs

for row in 'vitest:vitest --coverage:npm' 'vitest:vitest run:pnpm' 'jest:jest --ci:npm'; do
  IFS=: read -r runner script manager <<< "$row"
  rm -f "$project/families.toml"
  put package.json <<JSON
{"scripts": {"test": "$script"}, "packageManager": "$manager@10.0.0", "jest": {"testPathIgnorePatterns": ["other"]}}
JSON
  PATH=$TRIPLINE_NODE_MODULES/.bin:$PATH
  check "$runner by $manager: init" exits 0 "with: $runner"$'\n' as_developer "$TRIPLINE" init
  check 'it uses the package manager' grep -F "\"$manager\"," "$project/families.toml"
  check 'a run' exits 120 tripped tested
  has_case tests/a.test.js::fine pass
  has_case 'tests/a.test.js::group > red' fail
  has_case tests/a.test.js::skips skip
  for result in fine:pass escapes:tripped exits:fail broken:fail; do
    verdict "tests/${result%:*}.test.js" "$runner" "${result#*:}"
  done
  check 'what the configuration leaves out is no test' lacks left.test.js "$report"
done
