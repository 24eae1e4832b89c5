//! `--cached`: what makes a test run again, and what keeps it from being recorded.

use super::{WAYS, observe, settle};
use crate::scene::{id, mentions, table, waiting};
use crate::support::{Report, World};

#[track_caller]
fn cached(world: &World, arguments: &str, code: i32) -> Report {
    settle();
    observe(world, &format!("--cached {arguments}"), code)
}

/// Each: its name, what is there at first, a script that passes, and a change after which it does not.
#[rustfmt::skip]
const INPUTS: &[[&str; 4]] = &[
    ["same-stamps", "echo a >d/same", "grep -q a d/same", "cp -p d/same ~/old; echo b >d/same; touch -r ~/old d/same"],
    ["absent", "", "[ ! -e d/absent ]", "touch d/absent"],
    ["listed", "mkdir d/list; : >d/list/a", "[ $(echo d/list/*) = d/list/a ]", "touch d/list/b"],
    ["size", "echo a >d/size", "[ -s d/size ]", ": >d/size"],
    ["mode", ": >d/mode; chmod 640 d/mode", "[ $(stat -c %a d/mode) = 640 ]", "chmod 600 d/mode"],
    ["outside", "echo a >~/outside", "grep -q a REAL_HOME/outside", "echo b >~/outside"],
    ["shadowed", "", "basename x", "ln -s /bin/false ~/bin/basename"],
    ["link", "mkdir d/x d/y; : >d/x/f; ln -s x d/link", "cd d/link; cat f", "ln -sfn y d/link"],
    ["up", "mkdir d/up; : >d/f", "cat d/up/../f", "rmdir d/up"],
    ["own-link", "echo a >d/own", "ln -s $PWD/d/own ~/l; grep -q a ~/l && rm ~/l", "echo b >d/own"],
    ["tmp-link", "echo a >d/tmp", "t=$(mktemp -d /tmp/XXXXXX); ln -s $PWD/d $t/d; grep -q a $t/d/tmp && rm -r $t", "echo b >d/tmp"],
    ["by-proc", "echo a >d/proc", "exec 3<d; grep -q a /proc/self/fd/3/proc", "echo b >d/proc"],
    ["interpreter", "cp /bin/true d/int", "echo \"#!$PWD/d/int\" >~/s; chmod +x ~/s; ~/s", "cp /bin/false d/int"],
    ["refused", "", "! mkdir d/no/such 2>&-", "mkdir d/no"],
    ["not-removed", "", "rm -f d/gone", "touch d/gone; git add d/gone"],
    ["statfs", "mkdir d/fs", "stat -f d/fs", "rmdir d/fs"],
    ["locked", ": >d/lock", "exec perl -MFcntl -e 'sysopen F, q(d/lock), O_RDONLY | O_CREAT; exit !!<F>'", "echo a >d/lock"],
    ["empty-path", "", "exec perl -e 'opendir D, q(d); $b = 0 x 256; $n = q(named); exit !syscall `uname -m` =~ /x86/ ? 332 : 291, fileno D, $n, 0x1000, 1, $b'", "touch d/named"],
    ["no-bytecode", "mkdir d/__pycache__; : >d/__pycache__/x", "! grep a d/__pycache__/x", "echo a >d/__pycache__/x"],
    ["staged", ": >d/staged", "git status >~/o; git ls-files d/staged | grep -q .", "git rm -q --cached d/staged"],
];

#[test]
#[ignore = "needs the observer"]
fn a_test_runs_again_for_each_kind_of_input() {
    for (keys, layers) in WAYS {
        let mut rows = Vec::from_iter(INPUTS.iter().map(|[name, _, script, _]| (*name, *script)));
        rows.extend([("other", "cat README.md"), ("started", "true")]);
        let mut world = table(keys, &rows);
        world.set(
            "PATH",
            &format!(
                "{0}/bin:{1}:/usr/bin:/bin",
                world.home.display(),
                crate::support::TRIPLINE.trim_end_matches("/tripline")
            ),
        );
        // Only the worker looks for this one's interpreter.
        world.write(id("started"), "#!/usr/bin/env dirname\n");
        let each = |at: usize| String::from_iter(INPUTS.iter().map(|row| format!("{}\n", row[at])));
        world.sh(&format!("set -e; mkdir d ~/bin\n{}git add -A", each(1)));
        assert!(cached(&world, layers, 0).tests().iter().all(|test| test["status"] == "pass"));
        world.sh("touch README.md d/size");
        let report = cached(&world, layers, 0);
        rows.iter().for_each(|(name, _)| _ = report.has(name, "cached"));

        world.sh(&format!("set -e; ln -s /bin/false ~/bin/dirname\n{}", each(3)));
        world.tripline("explain tests/other.sh", 0).says(&["Cached"]);
        let report = cached(&world, layers, 120);
        for (name, _) in rows {
            let status = report.status(&id(name));
            assert!(
                if name == "other" { status == "cached" } else { ["fail", "tripped"].contains(&status) },
                "{name}: {status}"
            );
        }
    }
}

#[test]
#[ignore = "needs the observer"]
fn what_cannot_be_keyed_is_never_recorded() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let connects = format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    let rows = [
        ("server", &*connects, "a server that is not its own"),
        ("port", "! exec 3<>/dev/tcp/127.0.0.1/1", "tried a port"),
        ("scratch", "echo x >build/x; rm build/x", "it changed build/x"),
        ("part", "echo 'ok 1 # SKIP no tool'; echo 'ok 2'", "skipped a part"),
        ("leak", "sleep 100 &", "has a note"),
        (
            "pipe",
            "perl -MFcntl -e 'sysopen F, q(build/pipe), O_RDONLY | O_NONBLOCK or die'",
            "a pipe or a device",
        ),
        ("skip", "exit 77", "did not pass"),
    ];
    let world = table(&format!("allow.ports = [{port}]"), &rows.map(|(name, script, _)| (name, script)));
    world.sh("mkdir build; mkfifo build/pipe");
    mentions(&cached(&world, "", 0).0["notes"], &["left no record", "5 more"]);
    assert!(cached(&world, "", 0).tests().iter().all(|test| test["status"] != "cached"));
    for (name, _, why) in rows {
        world.tripline(&format!("explain {}", id(name)), 0).says(&[why]);
    }
}

#[test]
#[ignore = "needs the observer"]
fn the_key_has_the_registry_and_the_variables_but_no_value() {
    let keys = "env.pass = ['TOKEN']\n";
    let mut world = table(keys, &[("a", "[ ! -e \"$TOKEN\" ] && [ ! -e \"/$OTHER\" ]")]);
    world.set("TOKEN", "s3cret");
    let other = "--env OTHER=hunter2";
    cached(&world, other, 0).has("a", "pass");
    cached(&world, other, 0).has("a", "cached");
    world.sh("ls ~/.cache/tripline/inputs/*.v1 && ! grep -rqE 's3cret|hunter2' ~/.cache/tripline/inputs && ! grep -rq s3cret ~/.cache");
    world.tripline(&format!("explain tests/a.sh {other}"), 0).says(&["yes: it passed with the same inputs"]);
    for (more, named) in [
        ("timeout = '1m'", "its timeout"),
        ("teardown = 'false'", "`teardown`"),
        ("args = ['x']", "its command,"),
        ("leaks = 'fail'", "what its family may"),
        ("env.set.NEW = ''", "the variable NEW"),
        ("cache = false", "never: its family has `cache = false`"),
    ] {
        world.registry(&format!("{}{keys}{more}", crate::support::UNIT));
        world.tripline(&format!("explain tests/a.sh {other}"), 0).says(&[named]);
    }
    cached(&world, other, 0).has("a", "pass");
    world.registry(&format!("{}{keys}", crate::support::UNIT));
    world
        .run(&format!("TOKEN=new tripline explain tests/a.sh {other}"))
        .says(&["the variable TOKEN differs"]);
    cached(&world, &format!("{other} --repeat 2"), 0).has("a", "pass");
}

#[test]
#[ignore = "needs the observer"]
fn an_input_that_changes_under_a_test_is_not_recorded() {
    for change in ["echo other >README.md", "rm README.md", "touch new"] {
        // The pipe in its own sandbox holds it up, and is no input.
        let script = "grep -q app README.md && [ ! -e new ] || exit; mkfifo ~/go; read <~/go";
        let world = table("", &[("a", script)]);
        settle();
        world.sh(&format!(
            "tripline test --cached & until [ -p $TRIPLINE_TMP/*/*/h/go ]; do kill -0 $! || exit; sleep 0.02; done
             {change}; echo >$(echo $TRIPLINE_TMP/*/*/h/go); wait $!"
        ));
        world.tripline("explain tests/a.sh", 0).says(&["changed around the time"]);
        cached(&world, "", 100).has("a", "fail");
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_record_must_outlast_the_tests_that_run() {
    let world = table("jobs = 1", &[("a", "cp README.md build/out"), ("b", "grep -q app build/out")]);
    world.sh("mkdir build");
    cached(&world, "", 0);
    cached(&world, "tests/b.sh", 0);
    cached(&world, "tests/b.sh", 0).has("b", "cached");
    world.write("README.md", "other\n");
    cached(&world, "", 100).has("b", "fail");
}

#[test]
#[ignore = "needs the observer"]
fn a_failure_in_a_plain_run_disproves_the_record() {
    // Times are no input.
    let world = table("", &[("a", "[ README.md -ot families.toml ]")]);
    world.sh("touch -t 200001010000 README.md");
    cached(&world, "", 0);
    world.sh("mv README.md ~/away; touch README.md");
    cached(&world, "", 100);
    world.sh("mv ~/away README.md; touch README.md");
    cached(&world, "", 0).has("a", "cached");
    world.test("", 100);
    for _ in 0..2 {
        cached(&world, "", 100).has("a", "fail");
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_run_with_a_finding_of_its_own_records_nothing() {
    let world = table("", &[("a", "true"), ("waits", &waiting())]);
    settle();
    let mut run = world.start("--cached -j 1");
    ["core.12", "build/go"].iter().for_each(|path| world.write(path, ""));
    assert_eq!(run.code(), Some(120));
    cached(&world, "tests/a.sh", 0).has("a", "pass");
}

#[test]
#[ignore = "needs the observer"]
fn records_hold_in_other_work_trees_and_on_other_branches() {
    let rows = [
        ("a", "grep -q app $PWD/README.md"),
        ("b", "cat b"),
        ("beside", "cat $(dirname $PWD)/notes/todo"),
        ("above", "while cd ..; do [ ! -e .rc ] || exit; [ $PWD != / ] || break; done"),
    ];
    let world = table("", &rows);
    world.sh(
        "echo b >b; git add -A; git commit -qm b; git init -q --bare ~/remote; git push -q ~/remote main",
    );
    cached(&world, "", 0);
    world.sh("git checkout -qb red; echo other >README.md; git commit -qam red");
    cached(&world, "", 100).has("a", "fail");
    world.sh("git checkout -q main; git worktree add -q ~/trees/two; touch ~/trees/.rc; git worktree add -q --detach '../with space'");
    cached(&world, "", 0).has("a", "cached");

    world.run("cd ~/trees/two; tripline test --cached").exits(100).says(&[
        "2 failed, 2 cached",
        "tests/beside.sh",
        "tests/above.sh",
    ]);
    world.run("cd '../with space'; tripline test --cached tests/a.sh").exits(100);
    world.sh("tripline hook install -- --cached -k 'not (beside or above)'; echo more >>b; git commit -qam more; touch untracked");
    world.run("git push ~/remote main").exits(0).says(&[
        "a checkout of its own",
        "with --cached",
        "1 passed, 1 cached",
    ]);
    world.run("git push ~/remote red").exits(1).says(&["1 failed, 1 cached"]);
}

#[test]
#[ignore = "needs the observer"]
fn every_report_tells_a_cached_test_from_one_that_passed() {
    let world = table("[lane.all]\nfamilies = ['unit']\nrequired = true", &[("a", "true")]);
    cached(&world, "", 0);
    let done = world.tripline("test --cached --lane all --json ~/r.json --junit ~/r.xml --html ~/r.html", 0);
    done.says(&["no test ran, 1 cached", "Cached tests/a.sh: passed before"]);
    world.tripline("merge ~/r.json", 0).says(&["no test ran, 1 cached"]);
    assert!(
        world.read("../r.xml").contains("skipped=\"1\"")
            && world.read("../r.xml").contains("type=\"cached\"")
    );
    assert!(world.read("../r.html").contains("CACHED") && !world.read("../r.html").contains("PASS"));
    world.test("", 0).has("a", "pass");
    let unobserved = world.test("--cached --without-layers observer", 0);
    unobserved.has("a", "pass");
    mentions(&unobserved.0["notes"], &["nothing is cached without the observer"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_rust_test_depends_on_its_program() {
    let world = World::new("[family.rust]\nkind = 'cargo'\n", &[]);
    world.write("Cargo.toml", "[package]\nname = 'one'\nedition = '2021'\n");
    world.write("src/lib.rs", "#[test] fn t() {}");
    world.sh("cargo test -q --no-run");
    assert_eq!([(); 2].map(|()| cached(&world, "", 0).status("one t").to_owned()), ["pass", "cached"]);
    world.write("src/lib.rs", "#[test] fn t() { panic!() }");
    cached(&world, "", 100);
}

#[test]
#[ignore = "needs the observer"]
fn an_interrupted_look_up_changes_no_verdict() {
    // dash takes a `stat` that SIGCHLD has interrupted for a missing file.
    let storm = |look: &str, end: &str| {
        format!("exec sh -c 'for i in $(seq 200); do /bin/true & {look}; {look}; done; wait; {end}'")
    };
    let rows = [
        ("red", storm("[ -e README.md ] || exit 0", "false")),
        ("green", storm("[ -e README.md ] || exit 1", ": >build/log")),
    ];
    let world = table("", &rows);
    world.sh("mkdir build");
    let report = cached(&world, "", 100);
    report.has("red", "fail");
    report.has("green", "pass");
}
