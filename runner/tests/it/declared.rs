//! `[session.NAME]`.

use serde_json::Value;

use crate::scene::{NO_LAYERS, list, mentions, table};
use crate::support::{Report, UNIT};

fn session<'a>(report: &'a Report, name: &str) -> &'a Value {
    list(&report.0["sessions"]).iter().find(|session| session["name"] == name).unwrap()
}

#[test]
fn a_change_of_the_probes_output_fails_the_run_under_any_layers() {
    // Tests may write there, so the layers have nothing against it.
    let keys = "[session.jobs]\nprobe = 'date +%N >&2; cat build/$JOBS'";
    let mut world = table(keys, &[("quiet", "true"), ("adds", "echo s3cret >>build/jobs")]);
    world.write("build/jobs", "backup\n");
    world.set("JOBS", "jobs");
    for layers in ["", NO_LAYERS] {
        assert_eq!(session(&world.test(&format!("quiet {layers}"), 0), "jobs")["state"], "unchanged");
        let report = world.test(&format!("adds {layers}"), 120);
        mentions(&report.0["findings"][0], &["session", "jobs", "lost 0 lines and gained 1"]);
        assert_eq!(session(&report, "jobs")["state"], "changed");
        assert!(!report.0.to_string().contains("s3cret"));
    }
    world.registry(&format!("{UNIT}{keys}\n[protect]\nunattributed = 'warn'"));
    mentions(&world.test("adds", 0).0["notes"], &["jobs"]);
}

#[test]
fn a_probe_that_fails_hangs_or_never_ends_its_output_fails_the_run() {
    let keys = "env.pass = 'KEY'\n[protect]\nunattributed = 'warn'\n\
        [session.fails]\nprobe = 'echo bad key $KEY >&2; exit 3'\n\
        [session.hangs]\nprobe = 'mkdir -p build; exec 7>>build/held; perl -e \"flock STDOUT, 1\" >&7; sleep 600 | cat'\n\
        [session.floods]\nprobe = 'yes'";
    let mut world = table(keys, &[("a", "true")]);
    world.set("KEY", "s3cret");
    let report = world.test("", 120);
    for (name, cause) in
        [("fails", "bad key $KEY (exit status: 3)"), ("hangs", "no answer within 5s"), ("floods", "16 MiB")]
    {
        mentions(session(&report, name), &["changed", cause]);
        mentions(&report.0["findings"], &[&format!("no comparison could be made: {name}"), cause]);
    }
    crate::support::wait_for("the probe's processes to end", || !world.has_processes());
}
