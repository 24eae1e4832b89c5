# shellcheck shell=bash
# What vitest, jest and mocha must do alike, as they come from npm. Set `runner` before sourcing this.
. suites/lib/kinds.sh
: "${runner:?}"
printf '%s\n' node_modules coverage .nyc_output | put .gitignore
cp -a "$TRIPLINE_NODE_MODULES" "$project/node_modules"
# Each file notes here the sandbox in which it loads.
starts=$TMPDIR/starts

# spec FILE CODE: a test file, which has `fs`, `os` and `assert`.
spec() {
  put "test/$1" <<JS
const [fs, os, assert] = ['fs', 'os', 'assert'].map(name => process.getBuiltinModule(name));
if (process.env.STARTS) fs.appendFileSync(process.env.STARTS, \`\${process.env.TRIPLINE_SANDBOX} $1\n\`);
$2
JS
}

# adopt SCRIPT [LINE...]: runs `init` for that test script, and adds the lines to the last family.
adopt() {
  rm -f "$project/families.toml"
  echo "{\"name\": \"app\", \"scripts\": {\"test\": \"$1\"}}" | put package.json
  check "init: $1" exits 0 "with: $runner"$'\n' as_developer "$TRIPLINE" init
  printf '%s\n' "${@:2}" >> "$project/families.toml"
}

# counted [WORD...]: runs tests, and prints in how many sandboxes the files loaded, and which files did.
counted() {
  : > "$starts"
  tested --env "STARTS=$starts" --allow-write "$starts" "$@" >&2 || return
  # mocha's listing loads the files too, and comes first.
  [ "$runner" != mocha ] || sed -i "\\|^$(head -n 1 "$starts" | cut -d ' ' -f 1) |d" "$starts"
  echo "$(cut -d ' ' -f 1 "$starts" | sort -u | wc -l): $(cut -d ' ' -f 2 "$starts" | sort -u | xargs)"
}

# forget FILE...: removes those test files.
forget() {
  rm "${@/#/$project/test/}"
}

# check_results SCRIPT: verdicts, selection and the cache. It leaves two passing files.
check_results() {
  spec a.test.js "it('fine', () => assert.equal(process.env.npm_package_name, 'app'))"
  spec b.test.js "it('sees no option of ours', () => assert.doesNotMatch(process.argv.join(), /tripline-/))"
  adopt "$1"
  check 'the files share one start' prints '1: a.test.js b.test.js' counted
  spec test/a.test.js "it('fine', () => {})"
  check 'a new file runs' prints '1: a.test.js b.test.js test/a.test.js' counted
  check 'a path selects no other that holds it' prints '1: a.test.js' counted test/a.test.js
  check 'a folder selects its files' prints '1: test/a.test.js' counted test/test
  forget test/a.test.js

  check 'a first run with the cache' exits 0 '2 passed' tested --cached
  check "the runner's own caches do not stop it" exits 0 '2 cached' tested --cached
  spec red.test.js "describe('group', () => { it('red', () => { console.log('too ' + 'low'); throw new Error('x') }) }); it.skip('skips', () => {})"
  for _ in 1 2; do
    check 'a failure shows its output' exits 100 'too low' tested --cached
  done
  has_case test/a.test.js::fine pass
  has_case 'test/red.test.js::group > red' fail
  has_case test/red.test.js::skips skip
  verdict test/b.test.js "$runner" pass
  forget red.test.js

  adopt "$1" 'reuse-process = false'
  check 'a family can ask for a start for each file' prints '2: a.test.js b.test.js' counted
  adopt "$1" 'lock = "db"'
  check 'so does one with a lock' prints '2: a.test.js b.test.js' counted
  adopt "$1" '[family.gated]' 'kind = "node"' "script = '${1//\'/\"}'" 'tests = ["test/b*"]' 'requires = ["no-such-tool"]'
  check "another family's file does not run" prints '1: a.test.js' counted
  verdict test/b.test.js gated skip
}

# check_troubles SCRIPT: whatever goes wrong in the shared start is traced to its file.
check_troubles() {
  local row name code status
  adopt "$1" 'timeout = "20s"'
  for row in \
    "escapes|120|tripped|it('x', () => { try { fs.writeFileSync('$home/.claude/settings.json', '') } catch {} })" \
    "exits|100|fail|it('first', () => {}); it('leaves', () => process.exit(0))" \
    "broken|100|fail|this is no (JavaScript" \
    "hangs|100|timeout|it('x', () => { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0) })"; do
    IFS='|' read -r name code status row <<< "$row"
    spec "$name.test.js" "$row"
    check "a file that $name" exits "$code" '3 tests run: 2 passed' tested
    verdict "test/$name.test.js" "$runner" "$status"
    forget "$name.test.js"
  done

  for name in c d; do
    spec "$name.test.js" "it('x', () => { fs.writeFileSync(os.homedir() + '/mine', '', { flag: 'wx' }) })"
  done
  check 'no file sees what another left in HOME' exits 0 'ran again singly' tested
  for name in c d; do
    spec "$name.test.js" "it('x', () => {
      try { fs.mkdirSync(os.tmpdir() + '/first') } catch { try { fs.writeFileSync('$home/.claude/x', '') } catch {} }
    })"
  done
  check 'a finding that no file repeats stays with the run' exits 120 'ran together' tested
  forget c.test.js d.test.js
}

# check_floor SCRIPT: the script has a floor for the coverage of lib.js, which is written here.
check_floor() {
  printf '%s\n' 'globalThis.used = () => {' '  return 1' '}' 'globalThis.rare = () => {' '  return 2' '}' | put lib.js
  local load="require('../lib.js')"
  [ "$runner" != vitest ] || load="await import('../lib.js')"
  spec c.test.js "$load; it('x', () => { used() })"
  adopt "$1"
  check 'a floor that is missed fails the run' exits 100 '3 passed, 1 failed' tested
  verdict "$runner coverage" "$runner" fail
  check 'a part of the files has no floor' exits 0 '1 passed' tested test/c.test.js
  spec d.test.js "$load; it('x', () => { rare() })"
  check 'a floor that is met takes no further start' prints '1: a.test.js b.test.js c.test.js d.test.js' counted
  verdict "$runner coverage" "$runner" pass
  forget d.test.js
  adopt "$1" 'reuse-process = false'
  check 'it applies to files that start singly too' exits 100 '3 passed, 1 failed' tested
  adopt "$1" 'exclude = ["test/a*"]'
  check 'it skips in a family with only some of the files' exits 0 '2 passed; 1 skipped' tested
  forget c.test.js
}
