//! Report files and annotations: what is in them, where they go, and what becomes of old ones.

use rustix::process::Signal;

use crate::scene::{table, waiting};
use crate::support::{UNIT, World, wait_for};

const NAME: &str = "tests/<img src=x>,&\n::add-mask::%0A.sh";
const SCRIPT: &str = r#"printf '::stop-commands::x\n ::notice::x\r::debug::x\n##[group]x\n'
    printf '</pre><script>boom()</script>]]>\n```\n# Heading\n\033[2J\033]0;title\a\0\377\n'; exit 1"#;

#[test]
fn names_and_output_stay_text_in_a_run_and_in_its_merge() {
    let mut world = World::new(UNIT, &[(NAME, SCRIPT)]);
    let summary = world.home.join("summary.md");
    world.set("GITHUB_ACTIONS", "true");
    world.set("GITHUB_STEP_SUMMARY", summary.to_str().unwrap());
    for command in ["test --json ../../report.json", "merge ../../report.json"] {
        world.sh("rm -f ~/junit.xml ~/page.html; : > ~/summary.md");
        let log = world.tripline(&format!("{command} --junit ~/junit.xml --html ~/page.html"), 100).said();

        let commands: Vec<_> = log.split(['\n', '\r']).filter(|line| line.trim().starts_with("::")).collect();
        assert!(matches!(commands[..], [only] if only.starts_with("::error ")), "{log}");
        assert!(!log.contains("##[") && !log.contains(['\x1b', '\x07', '\0']), "{log}");
        for file in ["../junit.xml", "../page.html"] {
            let text = world.read(file);
            assert!(text.contains("&lt;script&gt;boom()") && text.contains("&lt;img src=x&gt;"), "{text}");
            assert!(!text.contains("<script") && !text.contains("<img") && !text.contains(['\x1b', '\0']));
        }
        let summary = world.read("../summary.md");
        assert!(summary.contains("boom()") && !summary.contains("<script") && !summary.contains("<img"));
    }
    assert!(world.report().tests()[0]["output"].as_str().unwrap().contains("</pre><script>boom()"));
}

#[test]
fn an_annotation_names_the_file_from_the_top_of_the_repository() {
    let mut world = World::new(UNIT, &[("tests/a.sh", "false")]);
    let top = world.home.to_str().unwrap().to_owned();
    assert_eq!(world.tripline("test", 100).stdout, "");
    world.set("GITHUB_ACTIONS", "true");
    world.set("GITHUB_WORKSPACE", &top);
    world.tripline("test", 100).says(&["::error file=app/tests/a.sh,title=FAIL tests/a.sh::"]);
}

#[test]
fn annotations_stay_out_of_a_report_on_standard_output() {
    let mut world = World::new(UNIT, &[("tests/a.sh", "false")]);
    world.set("GITHUB_ACTIONS", "true");
    world.test("", 100);
    for command in ["test", "merge ../../report.json"] {
        for (flag, end) in [("--json", "}"), ("--junit", "</testsuites>"), ("--html", "</html>")] {
            let done = world.tripline(&format!("{command} {flag} /dev/stdout"), 100);
            assert!(
                done.stdout.trim_end().ends_with(end) && !done.stdout.contains("::error"),
                "{}",
                done.stdout
            );
            assert!(done.stderr.contains("\n::error "), "{}", done.stderr);
        }
    }
    world.tripline("test --json ../../report.json > ../../report.json", 100);
    assert_eq!(world.report().status("tests/a.sh"), "fail");
}

const ALL_FORMATS: &str = "--json ~/out/json --junit ~/out/junit --html ~/out/html";

#[test]
fn a_command_that_ends_early_leaves_no_old_report() {
    let world = World::new(UNIT, &[("tests/a.sh", "true")]);
    world.write("../bad.toml", "version =");
    world.write("../rust/families.toml", "version = 2\nfamily.rust.kind = 'cargo'");
    world.write("../rust/Cargo.toml", "[package");
    world.sh(&format!("tripline test {ALL_FORMATS}; mv ~/out ~/green"));
    for (command, code) in [
        ("test --registry ~/bad.toml", 96),
        ("test --family typo", 2),
        ("test --bogus", 2),
        ("test -j x", 2),
        ("merge ~/green/json --bogus", 2),
        ("test tests/typo.sh", 4),
        ("test --require-layers --without-layers observer", 120),
        ("test --registry ~/rust/families.toml", 101),
        ("exec --family typo", 2),
        ("merge ~/absent", 96),
        ("merge ~/green/json --all-lanes", 96),
    ] {
        world
            .run(&format!("rm -rf ~/out; cp -r ~/green ~/out; tripline {command} {ALL_FORMATS}"))
            .exits(code);
        assert_eq!(world.sh("ls -A ~/out"), "", "{command}");
    }
    world
        .run("cp ~/green/* ~/out; tripline test --json ~/notes --junit ~/out/junit --html ~/out/html")
        .exits(96);
    assert_eq!(world.sh("ls -A ~/out"), "json\n");
}

#[test]
fn a_killed_run_leaves_no_old_report() {
    let world = table("", &[("a", "true"), ("waits", &waiting())]);
    world.test("tests/a.sh", 0);
    let mut run = world.start("");
    run.signal(Signal::KILL);
    assert_eq!(run.code(), None);
    assert!(!world.has("../../report.json"));
    wait_for("the test to end", || !world.has_processes());
}

#[test]
fn only_the_old_report_is_lost() {
    let world = World::new(UNIT, &[("tests/a.sh", "true")]);
    world.sh("cd; ln -s real link; mkfifo fifo; echo '{ a log' > log; cd app; tripline test --json ~/link
        chmod 600 ~/real; tripline test --json ~/link; ln ~/real ~/copy");
    assert!(world.sh("ls -l ~/real").starts_with("-rw-------"));

    world.tripline("test --list --json ~/link", 2);
    world.tripline("merge ~/real ~/absent --json ~/link", 96);
    world.tripline("merge ~/real --json ~/real --bogus", 2);
    world.tripline("exec --bogus tool --json ~/real", 2);
    world.tripline("test --help --json ~/real", 0);
    world.tripline("merge ~/real --json ~/real", 0);
    world.tripline("test --family typo --json tests/a.sh --junit ~/fifo --html /dev/stdout >> ~/log", 96);
    world.tripline("test --family typo --json ~/link", 2);
    world.sh("test -s tests/a.sh && cd && test -p fifo -a -s log -a -s copy -a -L link -a ! -e real");
}

#[test]
fn a_file_that_is_no_such_report_is_refused_and_kept() {
    let world = World::new(UNIT, &[("tests/a.sh", "mkdir build")]);
    world.sh(&format!("tripline test {ALL_FORMATS}; rmdir build"));
    world.unpack("-- ../data.json\n{\"version\": 1}\n-- ../junit.xml\n<testsuites name=\"other\"/>\n-- ../a.html\n<html>");
    let listing = || world.sh("cd; cksum app/tests/* out/* *.*");
    let before = listing();
    for flag in [
        "--json tests/a.sh",
        "--json ~/data.json",
        "--junit ~/junit.xml",
        "--html ~/a.html",
        "--html ~/out/json",
    ] {
        world.tripline(&format!("test {flag}"), 96).says(&["exists, and is no", "report of tripline's"]);
        world.tripline(&format!("test {flag} --bogus"), 2);
        world.tripline(&format!("merge {flag} ~/out/json"), 96);
    }
    assert!(listing() == before && !world.has("build"));
    world.sh(": > ~/data.json; tripline test --json ~/data.json; test -s ~/data.json");
}
