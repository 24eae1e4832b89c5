#!/usr/bin/env bash
# `test --against` on tests of Node's own runner.
. suites/lib/kinds.sh
echo '{"scripts": {"test": "node --test"}}' | put package.json
echo 'export const sum = 0' | put lib.mjs
imports="import test from 'node:test'; import assert from 'node:assert'; import { sum } from '../lib.mjs';"
echo "$imports test('old', () => assert.equal(1, 2))" | put test/old.test.mjs
rmdir "$project/tests"
as_developer "$TRIPLINE" init > /dev/null 2>&1
git -C "$project" add -A
git -C "$project" commit -qm 'Add a test'

echo 'export const sum = 3, added = 1' | put lib.mjs
echo "$imports test('sum', () => assert.equal(sum, 3))" | put test/sum.test.mjs
echo "$imports import { added } from '../lib.mjs'; test('empty', () => {})" | put test/new.test.mjs
check "each file gets its own outcome" \
  prints "failed-before test/old.test.mjs fixed test/sum.test.mjs unknown test/new.test.mjs" compared
