//! `test --against`, on any host.

use rustix::process::Signal;
use serde_json::json;

use crate::hook::{BREAK, hooked};
use crate::scene::{NO_LAYERS, list, mentions};
use crate::support::{Report, UNIT, World, wait_for};

pub const BUGGY: &str = "add() { echo 0; }";
pub const MENDED: &str = "add() { echo $(($1 + $2)); }";
pub const ADDS: &str = ". ./lib.sh; [ $(add 1 2) = 3 ]";

/// A project with these scripts on main, and those as uncommitted edits on a branch.
pub fn change(keys: &str, base: &[(&str, &str)], edits: &[(&str, &str)]) -> World {
    let world = World::new(&format!("{UNIT}{keys}"), base);
    world.sh("git switch -qc topic");
    edits.iter().for_each(|(path, body)| world.script(path, body));
    world
}

impl World {
    #[track_caller]
    pub fn against(&self, arguments: &str, code: i32) -> Report {
        self.test(&format!("--against main --allow-no-layer {arguments}"), code)
    }
}

impl Report {
    /// Each compared test, as `ID=OUTCOME`.
    pub fn compared(&self) -> String {
        let compared = self
            .tests()
            .iter()
            .filter_map(|test| Some((test["id"].as_str()?, test.get("against")?.as_str()?)));
        let mut words: Vec<String> = compared.map(|(id, outcome)| format!("{id}={outcome}")).collect();
        words.sort();
        words.join(" ").replace("tests/", "")
    }
}

#[test]
fn tells_a_test_of_the_fix_from_a_weak_one_and_touches_nothing() {
    let base = [("lib.sh", BUGGY), ("tests/old.sh", "true"), ("gone.sh", ""), ("same.sh", "")];
    let world = change("", &base, &[("lib.sh", MENDED), ("tests/adds.sh", ADDS)]);
    world.sh("git add -A; git commit -qm fix; echo >>README.md; git stash -q; git rm -q gone.sh");
    world.script("tests/weak.sh", ". ./lib.sh");
    // Git would like to refresh its index for this file.
    world.sh("touch -d 2001-01-01 same.sh");
    let look = "cksum .git/index; git --no-optional-locks status --short; git worktree list; git stash list";
    let before = world.sh(look);

    let report = world.against("--each-hunk --changed", 0);
    assert_eq!(report.compared(), "adds.sh=fixed weak.sh=passes-on-base");
    assert_eq!(report.0["against"]["base"], world.sh("git rev-parse main").trim());
    assert_eq!(report.0["against"]["test_files"], json!(["tests/adds.sh", "tests/weak.sh"]));
    assert_eq!(report.0["against"]["fix_files"], json!(["gone.sh", "lib.sh"]));
    assert_eq!(world.sh(look), before);
}

#[test]
fn only_the_same_failure_is_an_old_one() {
    let check = |name: &str, condition: &str| {
        format!("if ({condition}); then echo 'ok - {name}'; else echo 'not ok - {name}'; fi")
    };
    let known = "echo 'not ok - known'; . ./lib.sh";
    let rows = [
        ("same", "echo \"pid $$ in $HOME at $PWD, $RANDOM\"; false".to_owned(), "failed-before"),
        ("message", ". ./lib.sh; echo \"got $(add 1 2)\"; false".to_owned(), "broken"),
        ("new", ADDS.to_owned(), "broken"),
        ("earlier", format!("trap 'echo $0: line $LINENO' ERR; set -e\n{ADDS}\nfalse"), "broken"),
        ("moved", "trap 'echo $0: line $LINENO' ERR\n\n\nfalse".to_owned(), "failed-before"),
        ("counted", format!("{known}; echo \"$(add 1 2) errors\""), "broken"),
        ("hidden", format!("{known}; {}", check("adds", ADDS)), "broken"),
        ("fewer", format!("{known}; {}", check("zero", ". ./lib.sh; [ $(add 1 2) = 0 ]")), "failed-before"),
        ("cut-short", format!("{known}; [ $(add 1 2) = 3 ] || exit 0; echo 'ok - later'"), "broken"),
        ("exit", format!("{known}; [ $(add 1 2) = 3 ]"), "broken"),
        ("beside", format!("{known}; [ $(add 1 2) = 3 ] || echo wrong sum; false"), "broken"),
    ];
    let paths = rows.each_ref().map(|(name, ..)| format!("tests/{name}.sh"));
    let mut base: Vec<(&str, &str)> =
        paths.iter().zip(&rows).map(|(path, (_, body, _))| (&**path, &**body)).collect();
    base.push(("lib.sh", MENDED));
    let world = change("", &base, &[("lib.sh", BUGGY), ("tests/added.sh", "false")]);

    world.sh("perl -pi -e 'print qq(# A comment.\\n) if $. == 2' tests/moved.sh");
    let report = world.against("", 100);
    for (path, (.., outcome)) in paths.iter().zip(&rows) {
        assert_eq!(report.test(path)["against"], *outcome, "{:#}", report.test(path));
    }
    assert_eq!(report.test("tests/added.sh")["against"], "broken");
    world.tripline("test tests/same.sh --against --allow-no-layer", 0).says(&["FAIL", "only old failures"]);
    assert_eq!(world.against("tests/same.sh", 0).status("tests/same.sh"), "fail");
    world.tripline("merge ../../report.json", 0).says(&["failed-before: tests/same.sh"]);
}

#[test]
fn a_failing_test_meets_the_base_as_it_was_committed() {
    let world = change("", &[("tests/a.sh", "true")], &[("tests/a.sh", "false")]);
    assert_eq!(world.against("", 100).compared(), "a.sh=broken");
}

#[test]
fn a_missing_file_proves_neither_a_fix_nor_an_old_failure() {
    let old = format!("[ -e build/local ] && {{ {ADDS}; }}");
    let world = change(
        "",
        &[("lib.sh", MENDED), ("tests/old.sh", &old)],
        &[("lib.sh", BUGGY), ("tests/new.sh", "[ -e build/local ]")],
    );
    world.write("build/local", "");
    for layers in ["", NO_LAYERS] {
        let report = world.against(layers, 100);
        assert_eq!(report.compared(), "new.sh=unknown old.sh=broken");
        mentions(&report.test("tests/old.sh")["against_reason"], &["for want of build"]);
    }
}

#[test]
fn the_bases_registry_may_not_allow_what_the_work_trees_does_not() {
    let world = change(
        "allow.write = ['~/notes']",
        &[("tests/a.sh", "rm REAL_HOME/notes/todo; false")],
        &[("tests/a.sh", "false")],
    );
    world.registry(UNIT);
    mentions(world.against("", 100).test("tests/a.sh"), &["broken", "by `allow`"]);
    assert!(world.has("../notes/todo"));
}

#[test]
fn a_family_that_does_not_build_leaves_the_others_their_outcomes() {
    let built = "[family.built]\ntests = ['spec/*.sh']\nbefore = './make.sh'";
    let edits = [("lib.sh", MENDED), ("make.sh", ""), ("tests/a.sh", ADDS), ("spec/b.sh", "")];
    let world = change(built, &[("lib.sh", BUGGY), ("make.sh", "false")], &edits);
    assert_eq!(world.against("", 0).compared(), "spec/b.sh=unknown a.sh=fixed");
}

#[test]
fn old_failures_do_not_pass_a_run_in_which_no_test_started() {
    let world = change("setup = 'false'", &[("tests/a.sh", "")], &[]);
    mentions(&world.against("", 100).0["problems"], &["nothing was tested"]);
}

#[test]
fn a_shard_without_a_passing_test_has_no_say_on_a_hunk() {
    let lane = "[lane.all]\nfamilies = ['unit']\nparallel = true\nshards = 2";
    let world = change(lane, &[("tests/a.sh", "false"), ("tests/b.sh", "")], &[("lib.sh", "")]);
    world.sh("for n in 1 2; do tripline test --lane all-${n}of2 --against main --allow-no-layer --each-hunk --json $n.json; done");
    world
        .tripline("merge 1.json 2.json", 0)
        .says(&["fix: lib.sh failed-before", "lib.sh:1: no test notices it"]);
}

#[test]
fn a_base_that_does_not_build_and_a_flaky_test_leave_doubt() {
    let world = change(
        "before = './make.sh'",
        &[("make.sh", "false"), ("tests/old.sh", "false")],
        &[("make.sh", ""), ("tests/new.sh", "")],
    );
    let report = world.against("", 100);
    assert_eq!(report.compared(), "new.sh=unknown old.sh=broken");
    mentions(&report.test("tests/new.sh")["against_reason"], &["`before` of family `unit` exited with 1"]);

    let flaky = format!("({ADDS}) || ! mkdir -p build || ! mkdir build/once");
    let world = change("", &[("lib.sh", BUGGY)], &[("lib.sh", MENDED), ("tests/a.sh", &flaky)]);
    mentions(&world.against("", 0).test("tests/a.sh")["against_reason"], &["flaky on the base"]);
}

#[test]
fn changed_data_shows_the_fix_through_a_test_that_is_not_edited() {
    let reads = ". ./lib.sh; [ $(add 1 2) = $(tail -1 fixtures/sum) ]";
    let base =
        [("lib.sh", BUGGY), ("fixtures/sum", "0"), ("tests/a.sh", reads), ("tests/b.sh", "cat fixtures/sum")];
    let world = change("", &base, &[("lib.sh", MENDED), ("fixtures/sum", "3")]);
    assert_eq!(world.against("", 0).compared(), "a.sh=fixed");
}

#[test]
fn each_hunk_names_the_tests_that_need_it() {
    let lib = |add: &str, note: &str| format!("{add}\n{}# {note}", "#\n".repeat(8));
    let base = [
        ("lib.sh", &*lib(BUGGY, "old")),
        ("make.sh", "false"),
        ("tests/old.sh", "[ ! -e stale ]"),
        ("stale", ""),
    ];
    let world = change(
        "before = './make.sh'",
        &base,
        &[("lib.sh", &lib(MENDED, "new")), ("make.sh", ""), ("tests/adds.sh", ADDS)],
    );
    world.sh("rm stale");
    let report = world.against("--each-hunk", 0);
    let hunks = list(&report.0["against"]["hunks"]);
    assert_eq!(hunks[0], json!({"path": "lib.sh", "line": 2, "failing": ["tests/adds.sh"]}));
    assert_eq!(hunks[1], json!({"path": "lib.sh", "line": 11, "failing": []}));
    mentions(&hunks[2]["doubt"], &["`before`"]);
    assert_eq!(hunks[3], json!({"path": "stale", "line": 1, "failing": ["tests/old.sh"]}));
}

#[test]
fn with_no_layer_it_runs_nothing_unasked_and_harm_on_the_base_fails_it() {
    let world = change(
        "",
        &[("lib.sh", "echo x >>REAL_HOME/.bashrc; false")],
        &[("lib.sh", ""), ("tests/a.sh", "mkdir build; ./lib.sh")],
    );
    world.write("../.bashrc", "mine\n");
    world.tripline(&format!("test --against main {NO_LAYERS}"), 120).says(&["--allow-no-layer"]);
    assert!(!world.has("build"));
    mentions(&world.against(NO_LAYERS, 120).0["findings"], &["on the base", "~/.bashrc"]);

    let world = change(
        "",
        &[("lib.sh", "echo x >>REAL_HOME/app/README.md")],
        &[("lib.sh", ""), ("tests/a.sh", "./lib.sh")],
    );
    mentions(&world.against(NO_LAYERS, 120).0["findings"], &["README.md changed in your work tree"]);
}

#[test]
fn a_killed_run_leaves_the_work_tree_alone_and_the_next_clears_up() {
    let waits = "mkdir -p build; : >build/ready; . ./lib.sh";
    let world =
        change("", &[("lib.sh", ": >build/waiting; sleep 100")], &[("lib.sh", ""), ("tests/a.sh", waits)]);
    let look = "git status --short; git diff";
    let before = world.sh(look);
    let mut run = world.start("--against main --allow-no-layer");
    wait_for("the base", || world.run("ls ~/.cache/tripline/against-*/checkout/build/waiting").code == 0);
    run.signal(Signal::KILL);
    run.code();
    assert_eq!(world.sh(look), before);
    world.test("--against HEAD --allow-no-layer --per-script-timeout-secs 1", 0);
    assert_eq!(world.sh("git worktree list | grep -c ."), "1\n");
}

#[test]
fn a_base_that_cannot_be_found_is_an_error() {
    let world = change("", &[("tests/a.sh", "")], &[]);
    world.tripline("test --against nope", 2).says(&["--against `nope` is no commit"]);
    world.tripline("test --against tests/a.sh", 2).says(&["put tests before that flag"]);
    world.tripline("test --each-hunk", 2);
}

#[test]
fn the_hook_compares_with_the_remotes_commit() {
    let repo = hooked();
    repo.sh(&format!("tripline hook install --against -- --allow-no-layer; {BREAK}; commit"));
    repo.says("git push", 1, &["broken: tests/unit-a.sh"]);
    repo.sh("git push --no-verify; echo >> src/code; commit");
    repo.says(
        "echo >> bin/tool; git push",
        0,
        &["a checkout of its own", "the remote's commit", "failed-before: tests/unit-a.sh"],
    );
    repo.says("git init -q --bare ~/new; git push ~/new main", 1, &["--against has no base"]);
}

#[test]
fn rust_tests_are_told_from_the_fix_that_they_share_a_file_with() {
    let world = World::new("[family.rust]\nkind = 'cargo'", &[]);
    let lib = |sum: &str, more: &str| {
        format!("pub fn add(a: u8, b: u8) -> u8 {{\n    {sum}\n}}\n#[test]\nfn old() {{}}\n{more}")
    };
    world.write("Cargo.toml", "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n");
    world.write("src/lib.rs", &lib("a * b", ""));
    world.write("tests/it/main.rs", "mod sums;\n#[test]\nfn red() {\n    assert_eq!(1, 2);\n}\n");
    world.write("tests/it/sums.rs", "#[test]\nfn old() {}\n");
    world.sh("cargo generate-lockfile --offline; git add -A; git commit -qm rust; git switch -qc topic");
    let new_test =
        |library: &str| format!("#[test]\nfn adds() {{\n    assert_eq!({library}add(1, 2), 3);\n}}\n");
    world.write("src/lib.rs", &lib("a + b", &new_test("")));
    world.write("tests/it/sums.rs", &(world.read("tests/it/sums.rs") + &new_test("app::")));
    assert_eq!(
        world.against("", 0).compared(),
        "app adds=unknown app::it red=failed-before app::it sums::adds=fixed"
    );
}
