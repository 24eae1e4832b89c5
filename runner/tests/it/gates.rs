//! Gates, and the programs that they ask for a version.

use crate::scene::{NO_LAYERS, mentions, table};
use crate::support::World;

/// A project whose `tool`, first on PATH, runs these lines.
pub fn with_tool(keys: &str, lines: &str) -> World {
    let mut world = table(keys, &[("a", "true")]);
    world.script("../../bin/tool", lines);
    let tripline = std::path::Path::new(crate::support::TRIPLINE).parent().unwrap().display();
    world.set("PATH", &format!("{}/bin:{tripline}:{}", world.top.display(), std::env::var("PATH").unwrap()));
    world
}

#[test]
fn a_skip_says_why_its_gate_is_unmet() {
    let rows = [
        ("'tool', 'tool >=0.9, <1', 'tool =0.10', 'env:MODE', 'os:linux|macos'", None),
        ("'tool >0.10'", Some("tool is version 0.10.2 (needs tool >0.10); run make")),
        ("'nope'", Some("nope not found; run make")),
        ("'nope >=1'", Some("nope not found (needs nope >=1); run make")),
        ("'env:MODE=live'", Some("MODE has another value (needs env:MODE=live); run make")),
        ("'env:EMPTY'", Some("EMPTY is not set (needs env:EMPTY); run make")),
        ("'layer:observer'", Some("observer layer not available (`tripline doctor` says why); run make")),
        ("'nope', 'os:illumos'", Some("(needs os:illumos); run make")),
    ];
    let mut world = with_tool("", "echo 'tool 0.10.2'");
    world.set("MODE", "s3cret");
    world.set("EMPTY", "");
    let family = |(at, (gates, _)): (usize, &(&str, _))| {
        format!(
            "[family.f{at}]\nkind = 'command'\ncommand = 'true'\nrequires = [{gates}]\ninstall-hint = 'run make'\n"
        )
    };
    world.registry(&rows.iter().enumerate().map(family).collect::<String>());
    let report = world.test(NO_LAYERS, 0);
    for (at, (_, reason)) in rows.into_iter().enumerate() {
        let test = report.test(&format!("f{at}"));
        assert_eq!(test["status"], if reason.is_some() { "skip" } else { "pass" }, "{test}");
        assert!(test["reason"].as_str().unwrap_or_default().ends_with(reason.unwrap_or_default()), "{test}");
    }
}

#[test]
fn each_flag_is_tried_once_and_both_streams_are_read() {
    let lines =
        r#"mkdir -p build; echo "$1" >> build/asked; [ "$1" = -V ] || { echo 9.9; exit 1; }; echo 3.4 >&2"#;
    let world = with_tool("requires = ['tool =3.4', 'tool <4']", lines);
    world.test("", 0).has("a", "pass");
    assert_eq!(world.read("build/asked"), "--version\n-V\n");
}

#[test]
fn a_program_is_asked_without_the_callers_variables() {
    let lines = r#"[ -z "$HERDR_SOCKET_PATH$MODE" ] && mkdir "$HOME/fresh" && echo 1.0"#;
    let mut world = with_tool("requires = ['tool >=1']\nenv.pass = ['MODE']", lines);
    world.set("MODE", "live");
    world.set("HERDR_SOCKET_PATH", &format!("{}/none.sock", world.top.display()));
    world.test("", 0).has("a", "pass");
    assert!(!world.has("../fresh"));
}

#[test]
fn a_silent_or_hanging_program_meets_no_bound() {
    for (lines, reason) in
        [("true", "told no version"), ("sleep 600", "`--version` was still running after 10s")]
    {
        mentions(with_tool("requires = ['tool >=0']", lines).test("", 4).has("a", "skip"), &[reason]);
    }
}
