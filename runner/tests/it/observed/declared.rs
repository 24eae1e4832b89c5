//! The sockets of a `[session.NAME]`.

use std::os::unix::net::UnixListener;

use crate::scene::{mentions, table};
use crate::support::UNIT;

#[test]
#[ignore = "needs the observer"]
fn its_sockets_are_guarded_whether_or_not_anything_listens() {
    let connect =
        |name: &str| format!("perl -MIO::Socket -e 'IO::Socket::UNIX->new(shift)' REAL_HOME/jobs/{name}");
    let rows = [
        ("live", connect("a.sock")),
        ("absent", connect("b.sock")),
        ("removes", "rm REAL_HOME/jobs/a.sock; true".to_owned()),
        ("other", connect("c.txt")),
    ];
    let declared = "[session.jobs]\nprobe = 'true'\nsockets = '~/jobs/*.sock'";
    let world = table(declared, &rows);
    world.sh("mkdir ~/jobs");
    let _server = UnixListener::bind(world.home.join("jobs/a.sock")).unwrap();

    let report = world.test("", 120);
    for name in ["live", "absent"] {
        mentions(report.tripped(name, "session"), &["your live jobs session"]);
    }
    report.tripped("removes", "session");
    report.has("other", "pass");
    assert_eq!(report.guard("session")["reason"], "a change of jobs is only noticed");

    world.registry(&format!("{UNIT}allow.sockets = '~/jobs/a.sock'\n{declared}"));
    world.test("tests/live.sh", 0);
}
