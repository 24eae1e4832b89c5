#!/usr/bin/env bash
# Files share a start only with those that have the same overrides.
runner=mocha
. suites/lib/npm.sh

for name in a b; do
  spec "$name.test.js" "it('x', () => assert.equal(process.env.MODE, undefined))"
  spec "own-$name.test.js" "it('x', () => assert.equal(process.env.MODE, 'own'))"
done
own=('[[override]]' 'match = "own-"' 'env.set.MODE = "own"')
all='a.test.js b.test.js own-a.test.js own-b.test.js'
adopt mocha "${own[@]}"
check 'each set of variables has its start' prints "2: $all" counted
adopt mocha "${own[@]}" 'lock = "db"'
check 'a file with a lock starts alone' prints "3: $all" counted

spec own-b.test.js "it('x', () => assert.fail())"
adopt mocha "${own[@]}" '[[override]]' 'match = "own-b"' 'quarantine = "old"'
check 'a quarantined file fails no run' exits 0 '3 passed' tested
verdict test/own-b.test.js mocha fail

echo 'exports.unused = () => {}' | put lib.js
with_floor='c8 --check-coverage --lines 100 --all --include lib.js mocha'
adopt "$with_floor" "${own[@]}"
check 'a floor would run the files without their settings' exits 96 'or coverage' tested
adopt "$with_floor" '[[override]]' 'match = "own- or coverage"' 'quarantine = "old"'
check 'no quarantine covers a floor' exits 100 'quarantine does not cover' tested
