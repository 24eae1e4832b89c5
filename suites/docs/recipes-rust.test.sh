#!/usr/bin/env bash
# The recipes for Rust work as docs/guides/recipes.md has them.
. suites/docs/recipes.sh
unset "${!CARGO_TARGET_@}" "${!INSTA_@}" CI
export CARGO_NET_OFFLINE=true
# LLVM's tools must be of rustc's version. They come from rustup, or were installed along with cargo-llvm-cov.
beside=$(dirname "$(realpath "$(command -v cargo-llvm-cov)")")
[ ! -x "$beside/llvm-cov" ] || export LLVM_COV=$beside/llvm-cov LLVM_PROFDATA=$beside/llvm-profdata

echo target/ >> "$project/.gitignore"
printf '[package]\nname = "app"\nedition = "2021"\n[workspace]\n' | put Cargo.toml
echo 'fn main() { println!("hello") }' | put src/main.rs
# shellcheck disable=SC2016 # The test expands it.
echo '[ "$(target/debug/app)" = hello ]' | put tests/cli.test.sh
as_developer cargo generate-lockfile -q
register "$(examples toml 'Scripts that test a Rust program')"
check 'the program is built first' exits 0 '1 passed' tested
echo 'fn main() { println!("broken") }' | put src/main.rs
check 'no stale one is tested' exits 100 '1 failed' tested

printf 'fn main() { println!("hello") }\nfn unit() {}\n#[test] fn a() { unit() }\n' | put src/main.rs
register "$(examples toml 'Scripts that test a Rust program')" '[family.rust]' 'kind = "cargo"'
check "the script's coverage and the Rust test's add up" exits 0 '100.00%' follow 'Coverage with cargo-llvm-cov'

printf '[dev-dependencies]\ninsta = { version = "1", default-features = false }\n' >> "$project/Cargo.toml"
snapshot() { printf 'fn main() {}\n#[test] fn page() { insta::assert_snapshot!("%s") }\n' "$1" | put src/main.rs; }
snapshot old
as_developer cargo generate-lockfile -q
register '[family.rust]' 'kind = "cargo"'
check 'insta writes its snapshots' follow 'Snapshots with insta'
git -C "$project" add -A
snapshot new
check 'one that differs fails, and trips nothing' exits 100 '1 failed' tested
check 'it is pending' test -s "$project/src/snapshots/app__page.snap.new"
check 'and may be written again' exits 100 '1 failed' tested
check 'one command accepts it' follow 'Snapshots with insta'
check 'then the test passes' exits 0 '1 passed' tested

# press_run SETTING ARGUMENT...: runs that setting's command with the values that rust-analyzer fills in.
press_run() {
  local words
  words=$(examples json rust-analyzer | grep -A 1 -F "runnables.$1.overrideCommand" | tail -n 1 | tr -d '[]",')
  as_developer package=app target_arg=--lib target= executable_args="${*:2}" bash -c "$words"
}
# shellcheck disable=SC2016 # The backticks are Rust's.
printf '/// ```\n/// app::f();\n/// ```\npub fn f() {}\n#[test] fn opens() {}\n#[test] fn opens_twice() { panic!() }\n' | put src/lib.rs
git -C "$project" add -A
check "rust-analyzer's button runs one test" exits 0 '1 test run: 1 passed' press_run test opens --exact --nocapture --include-ignored
check 'and one doctest' exits 0 '1 test run: 1 passed' press_run doctest f --nocapture
