//! `before` and `after`.

use rustix::process::Signal;

use crate::scene::{HOLD, table, waiting};
use crate::support::{World, wait_for};

fn step(key: &str, line: &str) -> String {
    format!("{key} = '''mkdir -p build; echo {key} >>build/log; {line} '''\n")
}

fn family(name: &str, keys: &str) -> String {
    format!("[family.{name}]\ntests = ['{name}.sh']\n{keys}")
}

#[test]
fn families_share_a_line_and_only_those_that_run_have_theirs() {
    let has_url = r#"[ "$URL" = yours=1 ]"#;
    let steps = step("before", r#"echo "URL=$MINE=1" >>"$TRIPLINE_ENV""#) + &step("after", has_url);
    let gated = family("gated", "requires = ['no-such-tool']\nbefore = 'false'\n");
    let registry = [family("a", &steps), family("b", &steps), family("plain", ""), gated].concat();
    let scripts =
        [("a.sh", has_url), ("b.sh", has_url), ("plain.sh", r#"[ -z "$URL" ]"#), ("gated.sh", "true")];
    let mut world = World::new(&registry, &scripts);
    world.set("MINE", "yours");
    for words in ["test plain", "test -k plain", "test --list", "explain a.sh"] {
        world.tripline(words, 0);
    }
    assert!(!world.has("build/log"));
    for words in
        ["test", "test -k b.sh", "diagnose a.sh", "exec --test a.sh -- printenv URL", "prove --family a"]
    {
        world.tripline(words, 0);
        assert_eq!(world.sh("cat build/log; rm build/log"), "before\nafter\n", "{words}");
    }
}

#[test]
fn a_test_that_before_makes_is_in_every_selection_that_has_its_family() {
    let makes = step("before", "echo false >build/t_made.sh");
    let registry = format!(
        "[family.a]\ntests = ['t_*.sh', 'build/t_*.sh']\n{makes}[lane.ci]\nfamilies = ['a']\nshards = 2\n"
    );
    let world = World::new(&(registry + &family("b", "")), &[("t_there.sh", "true"), ("b.sh", "true")]);
    for words in ["test t_", "test -k t_", "test --family a t_made", "test --lane ci"] {
        world.tripline(words, 100).says(&["build/t_made.sh"]);
        assert_eq!(world.sh("cat build/log; rm -r build"), "before\n", "{words}");
    }
}

#[test]
fn each_after_has_its_own_familys_variables() {
    let steps = |name| {
        step("before", &format!("echo ID={name} >>$TRIPLINE_ENV"))
            + &step("after", &format!("[ $ID = {name} ]"))
    };
    let world = World::new(
        &(family("a", &steps("a")) + &family("b", &steps("b"))),
        &[("a.sh", "true"), ("b.sh", "true")],
    );
    world.test("", 0);
    assert_eq!(world.read("build/log"), "before\nbefore\nafter\nafter\n");
}

#[test]
fn a_failed_step_exits_101_and_after_still_runs() {
    for (before, after, said) in [
        ("exit 3", "true", "`before` of family `unit` exited with 3"),
        (r#"echo s3""cret >>"$TRIPLINE_ENV""#, "true", "line 1 is not NAME=value"),
        ("true", "exit 4", "`after` of family `unit` exited with 4"),
    ] {
        let world = table(&(step("before", before) + &step("after", after)), &[("a", "mkdir build/ran")]);
        assert!(!world.tripline("test", 101).says(&[said]).said().contains("s3cret"));
        assert_eq!(world.read("build/log"), "before\nafter\n");
        assert_eq!(world.has("build/ran"), before == "true");
        world.tripline("exec --family unit -- true", 101);
    }
}

#[test]
fn an_interrupt_still_runs_after_and_no_server_outlives_the_run() {
    let serves = step("before", &format!("{HOLD}; sleep 600 &")) + &step("after", "true");
    let hangs = step("before", &waiting()) + &step("after", "true");
    for keys in [&serves, &hangs] {
        let world = table(keys, &[("a", waiting())]);
        let mut run = world.start("");
        run.signal(Signal::TERM);
        assert_eq!(run.code(), Some(143));
        assert_eq!(world.read("build/log"), "before\nafter\n");
        world.is_left_clean();
    }
    let world = table(&serves, &[("a", waiting())]);
    world.start("").signal(Signal::KILL);
    wait_for("the server to end", || !world.has_processes());
}

#[test]
#[cfg(target_os = "linux")]
fn its_family_is_allowed_the_servers_that_before_leaves_but_no_live_session() {
    let servers = r#"perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 9);
        $live = IO::Socket::UNIX->new(Local => "$ENV{HOME}/jobs.sock", Listen => 9) or die;
        print "PORT=", $s->sockport, "\n"; close STDOUT; fork or sleep 600' >>"$TRIPLINE_ENV""#;
    let session = "[session.jobs]\nprobe = 'true'\nsockets = ['~/jobs.sock']\n";
    let client = "echo $PORT >build/port; : <>/dev/tcp/127.0.0.1/$PORT";
    let world = table(&[&step("before", servers), session, &family("other", "")].concat(), &[("a", client)]);
    world.script("other.sh", "true");
    let report = world.test("", 0);
    let (own, other) = (&report.0["families"][0]["allow"], &report.0["families"][1]["allow"]);
    assert_eq!(own["ports"].to_string(), format!("[{}]", world.read("build/port").trim()));
    assert_eq!([&own["sockets"], &other["ports"]], [&serde_json::json!([]); 2]);
}

#[test]
fn after_goes_on_when_nobody_reads_its_output() {
    let steps = "after = 'until [ -e ~/gone ]; do sleep 0.01; done; echo stopping; touch ~/stopped'";
    let world = table(steps, &[("a", "true")]);
    world.sh("tripline test 2>&1 | { grep -q After; exec <&-; touch ~/gone; }; test -e ~/stopped");
}
