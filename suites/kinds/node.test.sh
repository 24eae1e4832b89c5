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
echo "module.exports = require('node:test')" | put test/helper.js
echo "const test = require('./helper'); test('leaves', () => process.exit(0)); test('red', () => { throw 1 })" | put test/hidden.js
check 'init' exits 0 $'with: node\n' as_developer "$TRIPLINE" init
check 'a run' exits 100 'failed' tested
has_case test/a.test.js::fine pass
has_case test/a.test.js::red fail
has_case test/a.test.js::skips skip
has_case 'test/a.test.js::two > same' pass
for result in exits.test:fail hidden:fail todo.test:pass plain:pass helper:pass; do
  verdict "test/${result%:*}.js" node "${result#*:}"
done
check 'a name filter fails no file without a match' \
  exits 0 '1 passed' tested test/a.test.js test/todo.test.js -- --test-name-pattern=done

# agrees WHAT SCRIPT: after a new `init`, tripline passes just if `npm test` does. Versions of Node search differently.
agrees() {
  rm "$project/families.toml"
  echo "{\"scripts\": {\"test\": \"$2\"}}" | put package.json
  as_developer "$TRIPLINE" init > /dev/null 2>&1
  local expected=0
  as_developer npm test --no-update-notifier > /dev/null 2>&1 || expected=100
  check "$1" exits "$expected" ' run: ' tested
}
rm -r "$project/test"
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

echo "require('node:test')('stays', () => { setInterval(() => {}, 1000) })" | put 'test/[b].test.js'
agrees "an option that needs Node's runner" 'node --test --test-force-exit'
echo "require('node:test')('leaves', () => process.exit(0))" | put 'test/[b].test.js'
check 'an early exit fails under that runner too' exits 100 'before its end' tested
rm "$project/test/[b].test.js"
for row in 'node --test missing.js' 'node --test test/a.test.js || true'; do
  agrees "a script of its own kind: $row" "$row"
done

echo node_modules >> "$project/.gitignore"
put node_modules/.bin/tsc <<'SH'
#!/bin/sh
[ "$1" != --noEmit ] || exit 2
mkdir -p dist && echo "require('node:test')('built', () => {})" > dist/built.test.js
SH
chmod +x "$project/node_modules/.bin/tsc"
rm -r "$project/dist"
agrees 'a build that makes the tests' 'tsc && node --test dist/*.js'
verdict dist/built.test.js node pass
agrees 'a check after the runner' 'node --test test/*.js && tsc --noEmit'
verdict tsc tsc fail

rm "$project/families.toml"
echo '{"scripts": {"test": "npm run seed && node --test", "seed": "node seed.js"}}' | put package.json
check 'init says why a script stays whole' \
  exits 0 "stays whole, as one test: \`node seed.js\` is no build or lint tool" as_developer "$TRIPLINE" init

register '[family.unit]' 'kind = "node"' '[family.live]' 'kind = "node"' 'script = "node --test e2e"' 'requires = ["env:LIVE"]'
check 'a gated family beside another must name its files' exits 96 'name them' tested --family unit
