//! `tripline enter --install`, and tests that are started by hand afterwards.

use crate::support::{TRIPLINE, UNIT, World};

const SOURCES_LIB: &str = "set -eu\n. \"$(dirname \"$0\")/lib.sh\"\n";
const SAYS_WHERE: &str =
    "if [ \"$HOME\" = REAL_HOME ]; then echo outside \"$@\"; else echo inside \"$@\"; fi";

/// Two scripts that share a helper, and one that stands alone.
fn shell_project(keys: &str) -> World {
    let with_helper = format!("{SOURCES_LIB}{SAYS_WHERE}");
    let scripts = [
        ("tests/lib.sh", "# For all tests.\nhelper() { :; }"),
        ("tests/a.test.sh", &with_helper),
        ("tests/b.test.sh", &with_helper),
        ("tests/alone.test.sh", SAYS_WHERE),
    ];
    World::new(&format!("[family.unit]\ntests = ['tests/*.test.sh']\n{keys}"), &scripts)
}

/// Makes a line run as in the developer's own shell. Only tripline itself is still told that it is in a test.
fn by_hand(world: &World, line: &str) -> String {
    let wrapper =
        format!("TRIPLINE_SANDBOX=${{TRIPLINE_SANDBOX:-{}}} exec {TRIPLINE} \"$@\"", world.top.display());
    world.script("../../bin/tripline", &wrapper);
    format!("unset TRIPLINE_SANDBOX; PATH={}/bin:$PATH; {line}", world.top.display())
}

#[test]
fn the_lines_go_into_few_files_once_and_come_out_whole() {
    let world = shell_project("");
    world.tripline("enter --install", 0).says(&["tripline enter --shell", "changed tests/lib.sh"]);
    assert_eq!(world.sh("git status --short"), " M tests/alone.test.sh\n M tests/lib.sh\n");
    let first = world.sh("git diff");
    world.tripline("enter --install", 0).says(&["nothing to change"]);
    assert_eq!(world.sh("git diff"), first);
    world.tripline("enter --uninstall", 0);
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn lines_that_somebody_has_edited_stay() {
    let world = shell_project("");
    world.tripline("enter --install", 0);
    let edited = world.read("tests/lib.sh").replace("esac\n", "esac\nmine=1\n");
    world.write("tests/lib.sh", &edited);
    world.tripline("enter --uninstall", 96).says(&["tests/lib.sh", "restored tests/alone.test.sh"]);
    assert_eq!(world.read("tests/lib.sh"), edited);
}

#[test]
fn a_script_is_guarded_however_it_is_started() {
    let world = shell_project("");
    world.tripline("enter --install", 0);
    world.sh("ln -s app/tests/alone.test.sh ~/smoke; sed 1d tests/a.test.sh > tests/bare.test.sh; chmod +x tests/*");
    for start in [
        "bash tests/a.test.sh",
        "tests/alone.test.sh",
        "cd tests; sh b.test.sh",
        "cd; ./smoke",
        "PATH=$PWD/tests:$PATH; cd; bash alone.test.sh",
        "tests/bare.test.sh",
    ] {
        let done = world.run(&by_hand(&world, &format!("{start} 'x y' '' z; exit"))).exits(0);
        assert_eq!(done.stdout, "inside x y  z\n", "{start}");
        assert!(!done.stderr.contains("no family"), "{start}");
    }
    world.run(&by_hand(&world, "bash -x tests/a.test.sh")).exits(0).says(&["+ echo inside"]);
    world.test("", 0);
}

#[test]
fn a_script_starts_again_with_the_words_that_its_shell_had() {
    let world = shell_project("");
    world.tripline("enter --install", 0);
    world.script("tests/late.test.sh", &format!("first=$1; shift\n{SOURCES_LIB}echo $first; false | cat"));
    assert_eq!(world.sh(&by_hand(&world, "bash tests/late.test.sh one two")), "one\n");
    world.run(&by_hand(&world, "bash -o pipefail tests/late.test.sh one")).exits(1);

    world.script("tests/moves.test.sh", "cd tests; . ./lib.sh; echo ran");
    let refused = world.run(&by_hand(&world, "bash tests/moves.test.sh")).exits(96);
    assert_eq!(refused.says(&["enter --install"]).stdout, "");

    world.script("run-tests.sh", "(. tests/alone.test.sh)");
    assert_eq!(world.run(&by_hand(&world, "./run-tests.sh")).exits(96).says(&["subshell"]).stdout, "");
}

#[test]
fn a_program_that_only_sources_the_helper_stays_outside() {
    let world = shell_project("");
    world.tripline("enter --install", 0);
    world.script("tools/latest.sh", &format!(". tests/lib.sh; {SAYS_WHERE}"));
    assert_eq!(world.sh(&by_hand(&world, "tools/latest.sh")), "outside\n");
    assert_eq!(world.sh(&by_hand(&world, "bash -c '. tests/lib.sh; echo sourced'")), "sourced\n");
}

#[test]
fn without_tripline_the_lines_refuse_and_say_how_to_go_on() {
    let world = shell_project("");
    world.tripline("enter --install", 0);
    let line = "unset TRIPLINE_SANDBOX; PATH=/usr/bin:/bin; bash tests/a.test.sh";
    let refused = world.run(line).exits(96);
    assert_eq!(refused.says(&["cargo install", "TRIPLINE_UNGUARDED=1"]).stdout, "");
    assert_eq!(world.sh(&format!("export TRIPLINE_UNGUARDED=1; {line}")), "outside\n");
}

#[test]
fn a_before_that_starts_a_script_with_the_lines_is_left_alone() {
    let world = shell_project("before = 'unset TRIPLINE_SANDBOX; bash tests/alone.test.sh before'\n");
    world.tripline("enter --install", 0);
    world.run(&by_hand(&world, "bash tests/a.test.sh")).exits(0).says(&["outside before", "inside\n"]);
}

#[test]
fn a_family_that_no_line_can_catch_is_named() {
    let world = World::new(
        &format!("{UNIT}[family.lint]\nkind = 'command'\ncommand = ['true']\n"),
        &[("tests/a.sh", "")],
    );
    world.tripline("enter --install", 0).says(&["not covered: family `lint`"]);
}

#[test]
fn cargo_test_is_guarded_and_cargo_run_is_not() {
    let world = World::new("[family.unit]\nkind = 'cargo'\nenv.set = { OF_FAMILY = 'yes' }\n", &[]);
    world.unpack(
        r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
-- src/lib.rs
/// ```
/// assert!(app::is_guarded() && app::ONCE.set(()).is_ok());
/// ```
///
/// ```
/// assert!(app::ONCE.set(()).is_ok());
/// ```
pub static ONCE: std::sync::OnceLock<()> = std::sync::OnceLock::new();
pub fn is_guarded() -> bool { std::env::var("OF_FAMILY").is_ok() }
#[test] fn guarded() { assert!(is_guarded() && std::env::var("CARGO_PKG_NAME").is_ok()) }
-- src/main.rs
fn main() { println!("{}", app::is_guarded()) }
"#,
    );
    world.tripline("enter --install", 0).says(&["created .cargo/config.toml"]);
    world.run(&by_hand(&world, "cargo test")).exits(0).says(&["ok. 1 passed", "ok. 2 passed"]);
    assert_eq!(world.sh(&by_hand(&world, "cargo run -q")), "false\n");
    world.test("", 0);
    world.tripline("enter --uninstall", 0);
    assert!(!world.has(".cargo"));
}
