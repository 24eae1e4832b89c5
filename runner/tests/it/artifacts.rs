//! `--artifacts` keeps what tests hand back, and nothing else.

use std::path::Path;

use crate::scene::{NO_LAYERS, list, mentions, table};
use crate::support::World;

/// Each file in a test's folder, with its content.
fn kept(world: &World, test: &serde_json::Value) -> String {
    world.sh(&format!("cd {}; grep -r '' . | sort", test["artifacts"]))
}

#[test]
fn each_attempt_of_each_test_has_its_folder() {
    let save =
        r#"cd "$TRIPLINE_ARTIFACTS"; [ -z "$(ls -A)" ] || exit 9; mkdir in; echo $0 > in/log; chmod 500 in"#;
    let world = table("", &[("a+b", save), ("a_b", &format!("{save}; false")), ("none", "true")]);
    assert!(world.test("", 100).has("a+b", "pass").get("artifacts").is_none());

    let report = world.test("--artifacts ../../kept --retries 1 -j 1", 100);
    assert_eq!(kept(&world, report.has("a+b", "pass")), "./attempt-1/in/log:tests/a+b.sh\n");
    let both = "./attempt-1/in/log:tests/a_b.sh\n./attempt-2/in/log:tests/a_b.sh\n";
    assert_eq!(kept(&world, report.has("a_b", "fail")), both);
    assert!(report.has("none", "pass").get("artifacts").is_none());

    let report = world.test("--artifacts ../../kept --repeat 3 tests/a+b.sh", 0);
    assert_eq!(kept(&world, report.has("a+b", "pass")).lines().count(), 3);
    assert_eq!(world.run_folders(), 0);
}

#[test]
fn a_folder_in_the_checkout_loses_nothing_and_trips_nothing() {
    let world = table("", &[("a", r#"echo new > "$TRIPLINE_ARTIFACTS/log""#)]);
    world.write("kept/run-1/mine", "mine");
    let status = world.sh("git status --porcelain -uall");
    for (layers, run) in [("", "kept/run-2"), (NO_LAYERS, "kept/run-3")] {
        let report = world.test(&format!("--artifacts kept {layers}"), 0);
        let folder = report.has("a", "pass")["artifacts"].as_str().unwrap();
        assert_eq!(Path::new(folder).parent().unwrap(), world.root.join(run));
        assert_eq!(
            list(&report.0["notes"]).iter().filter(|note| note.to_string().contains("kept")).count(),
            1
        );
    }
    assert_eq!(world.sh("cat kept/run-1/mine kept/*/*/*/log"), "minenew\nnew\n");
    assert_eq!(world.sh("git status --porcelain -uall"), status);
}

#[test]
fn only_files_of_the_tests_own_are_copied() {
    let odd = r#"cd "$TRIPLINE_ARTIFACTS"; echo fine > log; mkfifo pipe; truncate -s 1T sparse
        ln -s REAL_HOME/notes folder; ln -s REAL_HOME/notes/todo link; ln REAL_HOME/notes/todo hard"#;
    let swaps = r#"rmdir "$TRIPLINE_ARTIFACTS"; ln -s REAL_HOME/notes "$TRIPLINE_ARTIFACTS""#;
    let world = table("", &[("odd", odd), ("swaps", swaps)]);
    let report = world.test(&format!("--artifacts ../../kept {NO_LAYERS}"), 0);
    let reasons = ["link (a symlink)", "hard (a hard link)", "pipe (no regular file)", "sparse (beyond"];
    mentions(&report.has("odd", "pass")["notes"], &reasons);
    mentions(&report.has("swaps", "pass")["notes"], &["not kept"]);
    assert_eq!(world.sh("find ../../kept ! -type d ! -name .gitignore -exec cat {} +"), "fine\n");
    assert!(world.has("../notes/todo"));
}

#[test]
fn a_folders_name_holds_no_secret() {
    let world = table("", &[("a[swordfish]", r#": > "$TRIPLINE_ARTIFACTS/log""#)]);
    world.test("--artifacts ../../kept --env PASSWORD=swordfish", 0);
    assert!(world.sh("ls ../../kept/run-1").starts_with("tests_a__PASSWORD_.sh-"));
}

#[test]
fn a_bad_folder_is_refused_before_any_test() {
    let world = table("", &[("a", "mkdir build")]);
    for folder in ["README.md", "README.md/in"] {
        world.tripline(&format!("test --artifacts {folder}"), 96).says(&["cannot keep artifacts in", folder]);
    }
    assert!(!world.has("build"));
}
