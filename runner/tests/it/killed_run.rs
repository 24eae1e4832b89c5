//! What a run that is killed has stored by then.

use rustix::process::Signal;

use crate::scene::{table, waiting};
use crate::support::wait_for;

#[test]
fn its_failures_are_run_again() {
    let world = table("", &[("a", "false"), ("b", &*waiting())]);
    let mut run = world.start("-j1");
    let list_failed = || world.run("tripline test --rerun-failed --list").stdout;
    wait_for("the failure to be stored", || !list_failed().is_empty());
    run.signal(Signal::KILL);
    assert_eq!(run.code(), None);
    assert_eq!(list_failed(), "tests/a.sh\n");
}
