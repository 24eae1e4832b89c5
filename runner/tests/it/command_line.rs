//! The command line itself.

use crate::support::{UNIT, World};

#[test]
fn prints_its_version() {
    let version = World::new("", &[]).tripline("--version", 0).stdout;
    assert_eq!(version, format!("tripline {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn completes_commands_and_flags() {
    let world = World::new("", &[]);
    let complete = |before: &str, word: &str| {
        world.sh(&format!(
            r#"eval "$(tripline completions bash)"; COMP_WORDS=(tripline {before} {word})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _tripline tripline {word} {before}; echo "${{COMPREPLY[*]}}""#
        ))
    };
    assert_eq!(complete("", "mer"), "merge\n");
    assert_eq!(complete("test", "--check-c"), "--check-coverage\n");
    for shell in ["zsh", "fish"] {
        world.tripline(&format!("completions {shell}"), 0).says(&["check-coverage"]);
    }
    world.tripline("completions csh", 2).says(&["bash", "zsh"]);
}

#[test]
fn a_test_is_not_taken_for_the_text_of_a_flag() {
    let world = World::new(UNIT, &[("tests/a.sh", "echo 'skip: no jq'")]);
    world.tripline("test --fail-on-gate-skip tests/a.sh", 2).says(&["tests/a.sh", "before that flag"]);
    world.tripline("test --fail-on-gate-skip -- tests/a.sh", 100);
}
