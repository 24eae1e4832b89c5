//! What editors and agents use: listings with lines, `FILE:LINE`, and Cargo's own selectors.

use serde_json::{Value, json};

use crate::support::{UNIT, World};

const PROJECT: &str = r#"-- Cargo.toml
[package]
name = "app"
edition = "2021"
[features]
extra = []
[[test]]
name = "gated"
required-features = ["extra"]
-- src/lib.rs
mod pane;
/// ```
/// assert_eq!(app::two(), 2);
/// ```
pub fn two() -> u8 { 2 }
#[cfg(test)]
mod tests {
    #[test]
    fn opens() {
        println!("said aloud");
    }
    fn helper() {}
    #[test] fn opens_twice() {}
    #[test] #[ignore] fn slow() {}
}
-- src/pane.rs
#[test] fn splits() {}
-- src/main.rs
fn main() {}
#[test] fn in_program() {}
-- examples/demo.rs
fn main() {}
-- tests/it.rs
#[test] fn opens() {}
-- tests/gated.rs
#[test] fn with_extra() {}
"#;

/// A crate, beside a script that fails.
fn project() -> World {
    let world = World::new(&format!("[family.rust]\nkind = 'cargo'\n{UNIT}"), &[("tests/opens.sh", "false")]);
    world.unpack(PROJECT);
    world.sh("cargo generate-lockfile -q --offline");
    world
}

/// The ids of the tests that ran, all of which must pass.
#[track_caller]
fn passed(world: &World, arguments: &str) -> String {
    let report = world.test(arguments, 0);
    let tests = report.tests().iter().filter(|test| test["status"] == "pass");
    Vec::from_iter(tests.map(|test| test["id"].as_str().unwrap())).join(", ")
}

#[test]
fn a_listing_has_files_and_lines_that_select_their_tests() {
    let world = project();
    let listing: Value = serde_json::from_str(&world.sh("tripline test --list --format json")).unwrap();
    let test = |id, family, file, line: Option<u32>| json!({ "id": id, "family": family, "file": file, "line": line });
    let tests = [
        test("app pane::splits", "rust", "src/pane.rs", Some(1)),
        test("app tests::opens", "rust", "src/lib.rs", Some(9)),
        test("app tests::opens_twice", "rust", "src/lib.rs", Some(13)),
        test("app tests::slow", "rust", "src/lib.rs", Some(14)),
        test("app::bin/app in_program", "rust", "src/main.rs", Some(2)),
        test("app::doc src/lib.rs - two (line 2)", "rust", "src/lib.rs", Some(2)),
        test("app::it opens", "rust", "tests/it.rs", Some(1)),
        test("tests/opens.sh", "unit", "tests/opens.sh", None),
    ];
    assert_eq!(listing, json!({ "version": 1, "tests": tests }));

    for (place, id) in [
        ("lib.rs:8", "app tests::opens"),
        ("$PWD/lib.rs:11:5", "app tests::opens"),
        ("src/pane.rs:1", "app pane::splits"),
        ("lib.rs:3", "app::doc src/lib.rs - two (line 2)"),
        ("../tests/opens.sh:2", "tests/opens.sh"),
    ] {
        assert_eq!(world.sh(&format!("cd src; tripline test --list {place}")), format!("{id}\n"));
    }
    world.tripline("test src/lib.rs:12", 4).says(&["no test holds line 12 of src/lib.rs"]);
    world.tripline("test src/lib.rs:12 tests/opens.sh", 4);
    world.tripline("explain src/lib.rs:10", 0).says(&["app tests::opens"]);
}

#[test]
fn an_id_that_ends_in_a_number_is_no_line() {
    let scripts = [("tests/a.sh", "false"), ("tests/a.sh:12", "true")];
    let world = World::new("[family.unit]\ntests = ['tests/*']", &scripts);
    assert_eq!(passed(&world, "tests/a.sh:12"), "tests/a.sh:12");
    assert_eq!(world.test("tests/a.sh:1", 100).status("tests/a.sh"), "fail");
}

/// These lines are rust-analyzer's: the last two are of older versions, and the others of 1.96.
#[test]
fn rust_analyzers_command_lines_run_its_tests() {
    let world = project();
    let one = "--exact --nocapture --include-ignored";
    for (line, expected) in [
        (format!("--package app --lib -- tests::opens {one}"), "app tests::opens"),
        (format!("--package app --lib -- tests::slow {one}"), "app tests::slow"),
        (format!("--package app --test it -- opens {one}"), "app::it opens"),
        (format!("--package app --bin app -- in_program {one}"), "app::bin/app in_program"),
        (format!("--package app --test gated --features extra -- with_extra {one}"), "app::gated with_extra"),
        ("--package app --lib -- tests --nocapture".into(), "app tests::opens, app tests::opens_twice"),
        ("--package app --test it -- '' --nocapture".into(), "app::it opens"),
        ("--doc --package app -- two --nocapture".into(), "app::doc src/lib.rs - two (line 2)"),
        ("--doc --package app -- two --show-output".into(), "app::doc src/lib.rs - two (line 2)"),
        ("--package app --lib -- tests::slow --exact --show-output --ignored".into(), "app tests::slow"),
    ] {
        assert_eq!(passed(&world, &line), expected, "{line}");
    }
    world.tripline("test --lib -- tests::opens --exact --show-output", 0).says(&["said aloud"]);
}

#[test]
fn an_exact_name_is_no_part_of_another() {
    let world = project();
    for line in ["tests::opens --exact", "tests::opens -- --exact", "--exact 'app tests::opens'"] {
        assert_eq!(passed(&world, line), "app tests::opens", "{line}");
    }
    assert_eq!(passed(&world, "opens -- --exact"), "app::it opens");
    assert_eq!(passed(&world, "--doc -- --exact"), "app::doc src/lib.rs - two (line 2)");
    world.tripline("explain tests::opens -- --exact", 0);
    world.tripline("test splits --exact", 4).says(&["whole name"]);
    world.tripline("test --exact", 2);
    world.tripline("test -k opens -- --exact", 2).says(&["-k"]);
    world.tripline("test -- --exact opens", 2).says(&["`opens`", "before `--`"]);
    world.tripline("test opens -- --test-threads=1", 2).says(&["-j N"]);
}

#[test]
fn a_target_narrows_the_build_and_the_run() {
    let world = project();
    world.tripline("test --test ti", 2).says(&["no test target `ti`", "it"]);
    world.tripline("test --lib --example demo", 4).says(&["example:demo", "`targets`"]);
    world.tripline("test --lib --test gated", 4).says(&["test:gated", "features"]);
    assert_eq!(passed(&world, "--test 'i*' --bin app"), "app::bin/app in_program, app::it opens");

    world.write("tests/broken.rs", "not Rust");
    world.write("tests/it.rs", "#[test] fn red() { panic!() }");
    world.registry("[family.rust]\nkind = 'cargo'\n[lane.all]\nfamilies = ['rust']");
    world.tripline("test --test it", 100).says(&["tripline test --test it 'app::it red'"]);
    world.test("--lane all --lib", 0);
    world.tripline("merge --all-lanes ../../report.json", 96);
    assert_eq!(world.sh("tripline test --list --test it --rerun-failed"), "app::it red\n");
}
