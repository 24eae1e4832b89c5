//! Starts the harness as `cargo test` and nextest do, in scratch projects.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const REGISTRY: &str = "version = 2
    family.unit = { tests = 'unit-*.sh', parallel = true }
    family.gated = { tests = 'gated-*.sh', requires = 'no-such-tool' }
    family.serial.tests = 'serial-*.sh'
    family.limited = { tests = 'limited-*.sh', parallel = true, jobs = 1 }
    family.other = { kind = 'command', command = 'false' }";

/// A home, with the project in `app` and the package in `app/package`.
struct Project(tempfile::TempDir);

impl Project {
    fn new(scripts: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("app");
        fs::create_dir_all(root.join("package")).unwrap();
        fs::write(root.join("families.toml"), REGISTRY).unwrap();
        for (name, body) in scripts {
            fs::write(root.join(name), body.replace("REAL_HOME", home.path().to_str().unwrap())).unwrap();
        }
        Self(home)
    }

    fn cargo_test(&self, arguments: &str) -> Command {
        let (mut command, home) = (Command::new(env!("CARGO_BIN_EXE_harness")), self.0.path());
        command.args(arguments.split_whitespace()).current_dir(home.join("app/package")).env_clear();
        command.envs(["HOME", "TMUX_TMPDIR", "TRIPLINE_SANDBOX"].map(|name| (name, home)));
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HERDR_SESSION", "live");
        command
    }

    fn nextest(&self, id: &str) -> Command {
        let mut command = self.cargo_test(&format!("--exact {id} --nocapture"));
        command.env("NEXTEST", "1");
        command
    }
}

#[track_caller]
fn expect(mut command: Command, code: i32, words: &[&str]) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    words.iter().for_each(|word| assert!(said.contains(word), "no {word:?} in:\n{said}"));
    said
}

#[test]
fn lists_scripts_and_marks_the_gated_ones() {
    let project = Project::new(&[("unit-a.sh", ""), ("gated-a.sh", "")]);
    let list = |arguments| expect(project.cargo_test(arguments), 0, &[]);
    assert_eq!(list("--list --format terse"), "unit-a.sh: test\ngated-a.sh: test\n");
    assert_eq!(list("--list --format terse --ignored"), "gated-a.sh: test\n");
    expect(Project::new(&[]).cargo_test(""), 4, &["registers no script"]);
}

#[test]
fn a_trial_is_sandboxed_and_has_tripline() {
    let script = r#"[ -z "$HERDR_SESSION" ] && [ "$HOME" != REAL_HOME ] && "$TRIPLINE" --version"#;
    let project = Project::new(&[("unit-a.sh", script)]);
    expect(project.cargo_test("--nocapture"), 0, &["1 passed; 0 failed", env!("CARGO_PKG_VERSION")]);
    expect(project.nextest("unit-a.sh"), 0, &["1 passed; 0 failed"]);
}

#[test]
fn a_failure_or_a_guard_fails_the_trial() {
    let project = Project::new(&[
        ("unit-fails.sh", "echo it-broke; exit 1"),
        ("unit-trips.sh", "echo more >> REAL_HOME/.bashrc; true"),
    ]);
    expect(project.cargo_test("fails"), 101, &["it-broke", "0 passed; 1 failed"]);
    expect(project.cargo_test("trips"), 101, &["home: ", ".bashrc", "0 passed; 1 failed"]);
}

#[test]
fn what_did_not_run_says_so() {
    let project = Project::new(&[("unit-a.sh", "echo 'skip: no moon'"), ("gated-a.sh", "")]);
    for arguments in ["", "--include-ignored"] {
        expect(
            project.cargo_test(arguments),
            0,
            &["0 passed; 0 failed; 2 ignored", "no moon", "no-such-tool"],
        );
    }
    expect(project.nextest("unit-a.sh"), 0, &["no moon", "can only show a pass"]);
    expect(project.nextest("gated-a.sh"), 101, &["no-such-tool"]);
    expect(project.nextest("unit-gone.sh"), 4, &["no longer registered"]);
}

#[test]
fn parallel_and_jobs_hold_across_processes() {
    // Without a repository the project's folder is writable. `mkdir` fails while a neighbour is inside.
    let alone = "mkdir inside && sleep 0.5 && rmdir inside";
    for ids in [["serial-a.sh", "serial-b.sh", "unit-a.sh"], ["limited-a.sh", "limited-b.sh", "limited-c.sh"]]
    {
        let project = Project::new(&ids.map(|id| (id, alone)));
        let trials = ids.map(|id| project.nextest(id).stdout(Stdio::piped()).spawn().unwrap());
        for output in trials.map(|trial| trial.wait_with_output().unwrap()) {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        }
    }
}

#[test]
fn parallel_trials_do_run_side_by_side() {
    let meet = "touch $0.here; n=0; until [ -e unit-a.sh.here ] && [ -e unit-b.sh.here ]; do
        n=$((n + 1)); [ $n -lt 1200 ] || exit 1; sleep 0.1; done";
    let project = Project::new(&[("unit-a.sh", meet), ("unit-b.sh", meet)]);
    expect(project.cargo_test("--test-threads 2"), 0, &["2 passed"]);
}

#[test]
fn a_signal_ends_the_trial_and_leaves_no_folder() {
    let project = Project::new(&[("serial-a.sh", "echo started; sleep 600"), ("serial-b.sh", "sleep 600")]);
    let sandboxes = tempfile::Builder::new().prefix("h").tempdir_in("/tmp").unwrap();
    let mut command = project.cargo_test("--nocapture --test-threads 1");
    let mut harness = command.env("TRIPLINE_TMP", sandboxes.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(harness.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("started")));

    assert!(Command::new("sh").args(["-c", &format!("kill {}", harness.id())]).status().unwrap().success());
    assert_eq!(harness.wait().unwrap().code(), Some(143));
    assert_eq!(sandboxes.path().read_dir().unwrap().count(), 0);
}
