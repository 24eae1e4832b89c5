#!/usr/bin/env bash
# `init` and `test` on a project of Node's own runner.
. suites/lib/kinds.sh
echo '{"scripts": {"test": "GREETING=hello node --test"}}' | put package.json
put test/a.test.js <<'JS'
const { test, describe } = require('node:test');
test.only('fine', () => require('assert').equal(process.env.GREETING, 'hello'));
test('red', () => { throw new Error('\x1b[31m<bad>') });
test('skips', { skip: 'no herdr' }, () => {});
for (const group of ['one', 'two']) describe(group, () => { test('same', () => {}) });
JS
put test/exits.test.js <<'JS'
const test = require('node:test');
test('first', () => new Promise(done => setTimeout(done, 200)));
test('leaves', () => process.exit(0));
JS
echo "require('node:test')('to do', { todo: true }, () => { throw 1 }); require('node:test')('done', () => {})" | put test/todo.test.js
echo "require('assert').ok(true)" | put test/plain.js
check 'init' exits 0 'with: node, node-plain' as_developer "$TRIPLINE" init
check 'a run' exits 100 'failed' tested
has_case test/a.test.js::fine pass
has_case test/a.test.js::red fail
has_case test/a.test.js::skips skip
has_case 'test/a.test.js::two > same' pass
verdict test/exits.test.js node fail
verdict test/todo.test.js node pass
verdict test/plain.js node-plain pass

rm "$project/families.toml"
echo dist/ | put .gitignore
echo 'throw 1' | put dist/deep/built.test.js
check 'tests in an ignored folder keep the script whole' exits 0 'with: npm' as_developer "$TRIPLINE" init
rm "$project/families.toml"
echo '{"scripts": {"test": "node --test --experimental-test-coverage test/"}}' | put package.json
check 'init names the coverage that it drops' exits 0 'any floor' as_developer "$TRIPLINE" init

# agrees WHAT SCRIPT: after a new `init`, tripline passes just if `npm test` does. Versions of Node search differently.
agrees() {
  rm "$project/families.toml"
  echo "{\"scripts\": {\"test\": \"$2\"}}" | put package.json
  as_developer "$TRIPLINE" init > /dev/null 2>&1
  local expected=0
  as_developer npm test --no-update-notifier > /dev/null 2>&1 || expected=100
  check "$1" exits "$expected" ' run: ' tested
}
rm -r "$project"/{dist,test}
echo "require('node:test')('fine', () => {})" | put test/a.test.js
printf 'dist/\ngen/\ndata/\n' | put .gitignore
for file in dist/gen/b.test.js .hidden/b.test.js dist/.hidden/b.test.js; do
  echo 'throw 1' | put "$file"
  agrees "a test at $file" 'node --test'
  rm "$project/$file"
done
echo 'throw 1' | put common/b.js
ln -s "$project/common" "$project/test/linked"
agrees 'a test in a linked folder' 'node --test'
rm "$project/test/linked"
mkdir -m 0 "$project/data"
agrees 'an ignored folder that cannot be read' 'node --test test/*.js'
rmdir "$project/data"

for row in 'tsc && node --test .:npm' 'tsc && node --test test/:npm' 'tsc && node --test test/*.js:node' \
  'tsc && node --test:npm' 'tsc --noEmit && node --test:node'; do
  rm "$project/families.toml"
  echo "{\"scripts\": {\"test\": \"${row%:*}\"}}" | put package.json
  check "a build may add tests: $row" exits 0 "with: ${row#*:}" as_developer "$TRIPLINE" init
done
