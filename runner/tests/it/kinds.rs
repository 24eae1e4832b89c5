//! Script and command families. pytest and bats, which may be missing, are tested in `suites/kinds`.

use crate::support::{UNIT, World};

#[test]
fn a_script_is_judged_by_its_lines_and_its_exit() {
    let scripts = [
        ("tests/exit.sh", "exit 77", "skip"),
        ("tests/line.sh", "echo 'skip: no herdr' >&2", "skip"),
        ("tests/partial.sh", "echo 'ok - a'; echo 'skip: no jq'", "pass"),
        ("tests/not-ok.sh", "echo 'not ok - b'", "fail"),
        ("tests/plan.sh", "echo 1..2; echo ok", "fail"),
    ];
    let report = World::new(UNIT, &scripts.map(|(path, body, _)| (path, body))).test("", 100);
    scripts.iter().for_each(|(path, _, status)| assert_eq!(report.status(path), *status, "{path}"));
}

#[test]
fn a_family_can_name_the_command() {
    let world = World::new(
        "[family.data]\ntests = ['data/*']\ncommand = ['grep', 'good', '{}']\nargs = ['/dev/null']\n\
         [family.whole]\nkind = 'command'\ncommand = ['sh', '-c', 'echo not ok; mkdir ~/notes']",
        &[("data/a b", "good"), ("data/c", "bad")],
    );
    let report = world.test("", 100);
    assert_eq!(["data/a b", "data/c", "whole"].map(|id| report.status(id)), ["pass", "fail", "pass"]);
}

#[test]
fn a_missing_runner_fails_the_run_unless_a_gate_excuses_it() {
    for kind in ["pytest", "bats"] {
        let family =
            format!("[family.other]\nkind = '{kind}'\ntests = ['tests/*']\ncommand = ['no-such-tool']\n");
        let world = World::new(&family, &[("tests/a", "@test \"a\" { true; }")]);
        world.tripline("test", 96).says(&["families.toml:2", "`no-such-tool`"]);
        world.registry(&format!("{family}requires = ['no-such-tool']"));
        world.tripline("test", 4).says(&["1 skipped"]);
    }
}

#[test]
fn a_file_of_results_gives_cases_and_decides() {
    let red = r#"<testsuite><testcase name="fine"/><testcase name="red"><failure/></testcase></testsuite>"#;
    let write = |xml: &str| format!("echo '{xml}' > \"$TRIPLINE_JUNIT\"");
    let scripts = [
        ("tests/a.sh", &*write(red)),
        ("tests/cut.sh", &write(&red[..40])),
        ("tests/pipe.sh", r#"mkfifo "$TRIPLINE_JUNIT""#),
        ("tests/silent.sh", "echo ok"),
    ];
    let command = r#"[family.whole]
        kind = "command"
        command = ["sh", "-c", 'echo "<testcase name=\"one\"/>" > "${0#*=}"', "--to={results}"]
        results = "junit""#;
    let world = World::new(&format!("{UNIT}\nresults = 'junit'\n{command}"), &scripts);
    let causes = ["1 of 2 cases failed", "is cut short", "no regular file", "wrote no results"];
    world.tripline("test --json out/report.json", 100).says(&causes).says(&["PASS"]);
    assert!(["tests/a.sh::red", "whole::one"].iter().all(|id| world.read("out/report.json").contains(id)));
}
