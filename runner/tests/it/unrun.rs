//! A run is not green if a test did not run, and a report is not of other code than it names.

use crate::repo::{REGISTRY, Repo};
use crate::support::{UNIT, World};

/// The text between the first backquotes after `words`.
fn quoted_after<'a>(said: &'a str, words: &str) -> &'a str {
    said.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {said}")).1.split('`').nth(1).unwrap()
}

#[test]
fn a_test_in_no_family_fails_a_whole_run_until_the_printed_line_is_there() {
    let discover = "discover = 'tests/**/*.sh'\n[family.unit]\n";
    let world = World::new(
        &format!("{discover}tests = 'tests/*.sh'"),
        &[("tests/a.sh", "true"), ("tests/new/b.sh", "false")],
    );
    let report = world.test("", 96);
    assert_eq!(report.status("tests/a.sh"), "pass");
    for narrowed in ["tests/a.sh", "-k a", "--family unit"] {
        world.test(narrowed, 0);
    }
    let said = report.0["problems"][0]["detail"].as_str().unwrap();
    world.registry(&format!("{discover}{}", quoted_after(said, "the line")));
    assert_eq!(world.test("", 100).status("tests/new/b.sh"), "fail");
    world.registry(&format!("{discover}tests = 'tests/*.sh'\n{}", quoted_after(said, "is no test")));
    world.test("", 0);
    world.tripline("test --check-coverage", 0).says(&["left out: tests/new/b.sh"]);
}

#[test]
fn the_tests_of_another_work_tree_are_not_the_projects() {
    let world = World::new(&format!("discover = '**/*.sh'\n{UNIT}"), &[("tests/a.sh", "true")]);
    world.sh("git worktree add -q .worktrees/side");
    world.test("", 0);
}

#[test]
fn a_family_that_matches_nothing_fails_a_whole_run() {
    let world = World::new("[family.unit]\ntests = 'old/*.sh'", &[("tests/a.sh", "true")]);
    let report = world.test("", 96);
    let line = quoted_after(report.0["problems"][0]["detail"].as_str().unwrap(), "the line");
    assert_eq!(line, r#"tests = ["tests/*.sh"]"#);
    for (keys, code) in [
        ("", 96),
        ("remainder = true", 0),
        ("requires = 'no-such-tool'", 0),
        ("before = 'mkdir -p build; echo true > build/made.sh'", 0),
        ("exclude = 'build/made.sh'", 0),
    ] {
        world.registry(&format!("{UNIT}[family.made]\ntests = 'build/*.sh'\n{keys}"));
        world.test("", code);
    }
}

#[test]
fn a_script_added_after_init_is_noticed() {
    for (first, later, code) in [
        ("tests/a.test.sh", "tests/cli/b.test.sh", 96),
        ("tests/a.test.sh", "e2e/b_test.sh", 96),
        ("tests/test_a.sh", "tests/cli/test-b.sh", 96),
        ("tests/a.sh", "tests/cli/b.sh", 96),
        ("tests/a.test.sh", "tests/cli/helper.sh", 0),
    ] {
        let world = World::new(UNIT, &[(first, "true"), ("tests/fixtures/red.test.sh", "false")]);
        world.sh("rm families.toml; tripline init; tripline test; tripline test --check-coverage");
        world.script(later, "false");
        world.test("", code);
    }
}

#[test]
fn a_run_in_which_every_test_skipped_exits_4() {
    let lanes = "[lane.optional]\nfamilies = ['unit']\n[lane.slow]\nfamilies = ['slow']";
    let repo = Repo::new(&format!("{REGISTRY}{lanes}"));
    repo.sh("git checkout -qb topic; for test in tests/unit-*; do echo 'exit 77' > $test; done");
    repo.sh("tripline test; tripline test --changed; tripline test --lane optional --json ~/optional.json");
    repo.says("tripline test --family unit --json ~/unit.json", 4, &["every test skipped"]);
    repo.says("tripline merge ~/unit.json", 4, &["every test skipped"]);
    repo.sh("tripline test --family slow --json ~/slow.json; tripline merge ~/unit.json ~/slow.json ; tripline merge ~/optional.json");
    let all_lanes = "echo 'exit 77' > tests/slow-a.sh
        for lane in optional slow; do tripline test --lane $lane --json ~/$lane.json; done
        tripline merge ~/optional.json ~/slow.json --all-lanes";
    repo.says(all_lanes, 4, &["every test skipped"]);
}

#[test]
fn a_skip_for_want_of_a_withheld_variable_fails_the_run() {
    let mut world = World::new(UNIT, &[("tests/a.sh", "true")]);
    for (name, value) in
        [("DB_URL", "db"), ("EMPTY", ""), ("TMUX", "/gone,1,0"), ("HERDR_ENV", "1"), ("TZ", "UTC")]
    {
        world.set(name, value);
    }
    for (output, keys, code) in [
        ("skip: set $DB_URL.", "", 100),
        ("ok 1\nok 2 # SKIP no DB_URL", "", 100),
        ("skip: no DB_URL", "env.pass = '!DB_*'", 0),
        ("skip: no DB_URL", "env.pass = 'DB_URL'", 0),
        ("skip: no DB_URL", "env.set.DB_URL = ''", 0),
        ("skip: no db_url, DB_URL_2 or MY_DB_URL", "", 0),
        ("skip: no TMUX, HERDR_ENV, EMPTY, UNSET, TZ or HOME", "", 0),
    ] {
        world.registry(&format!("{UNIT}{keys}"));
        world.script("tests/b.sh", &format!("echo '{output}'"));
        let done = world.tripline("test", code);
        assert_eq!(done.said().contains(r#"env.pass = ["DB_URL"]"#), code == 100, "{}", done.said());
    }
}

#[test]
fn text_on_one_stream_hides_no_failure_on_the_other() {
    let scripts = [
        ("tests/a.sh", "printf waiting >&2; echo not ok"),
        ("tests/b.sh", "printf waiting; echo not ok > /dev/stderr"),
    ];
    let report = World::new(UNIT, &scripts).test("", 100);
    assert_eq!(scripts.map(|(id, _)| report.status(id)), ["fail", "fail"]);
}

#[test]
fn merge_refuses_reports_of_different_code() {
    let repo = Repo::new(REGISTRY);
    let both = |first: &str, second: &str| {
        format!(
            "git reset -q --hard; git clean -qf; {first}; tripline test --family slow --json 1.json
            {second}; tripline test --family unit --json 2.json; tripline merge 1.json 2.json"
        )
    };
    for change in [
        "echo new > src/code",
        "rm src/code",
        "chmod +x src/code",
        "echo new > src/new; git add src/new",
        "echo true > tests/slow-b.sh",
    ] {
        repo.says(&both("true", change), 96, &["different code"]);
        repo.sh(&both(change, "touch notes bin/tool; git add -u"));
    }
    repo.says(&both("echo one > src/code", "echo two > src/code"), 96, &["different code"]);
    // The report of an older release does not tell of edits.
    repo.sh("sed 's/\"edits\"/\"unknown\"/' 1.json > old.json; tripline merge old.json 2.json");
}
