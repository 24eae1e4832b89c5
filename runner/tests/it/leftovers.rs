//! Whenever a command is ended, it leaves no process and no folder.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

#[cfg(target_os = "linux")]
use rustix::process::Pid;
use rustix::process::{Signal, WaitOptions};

use crate::gates::with_tool;
#[cfg(target_os = "linux")]
use crate::scene::NO_LAYERS;
use crate::scene::{Background, HOLD, table};
use crate::support::{World, wait_for};

const ENDINGS: [(Signal, i32); 4] =
    [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129), (Signal::QUIT, 131)];

fn stubborn() -> String {
    format!("{HOLD}; trap '' INT TERM HUP QUIT; sleep 600 & : >build/ready; wait")
}

/// A project whose build never ends.
fn building() -> World {
    let mut world = with_tool("[family.rust]\nkind = 'cargo'", &stubborn());
    world.write("Cargo.toml", "");
    world.set("CARGO", "tool");
    world
}

#[test]
fn a_signal_ends_a_version_gate_and_a_build() {
    let gate = || with_tool("requires = ['tool >=1']", &format!("{HOLD}; : >build/ready; sleep 600"));
    for (signal, code) in ENDINGS {
        for world in [gate(), building()] {
            let mut run = world.start("");
            run.signal(signal);
            assert_eq!(run.code(), Some(code));
            world.is_left_clean();
        }
    }
}

#[test]
fn a_build_ends_with_a_killed_run_and_stops_with_a_suspended_one() {
    let world = building();
    let run = world.start("");
    run.signal(Signal::TSTP);
    assert!(rustix::process::waitpid(Some(run.pid()), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
    drop(run);
    wait_for("the build to end", || !world.has_processes());
}

#[test]
#[cfg(target_os = "linux")]
fn a_probe_ends_with_a_killed_run() {
    let world = table("[session.slow]\nprobe = 'bash probe.sh'", &[("a", "true")]);
    world.script("probe.sh", &stubborn());
    drop(world.start(""));
    wait_for("the probe to end", || !world.has_processes());
}

#[test]
fn a_signal_at_any_moment_leaves_no_folder_and_is_no_other_error() {
    let world = table("", &[("a", "true")]);
    for (round, command) in
        ["test", "doctor", "exec true", "explain a.sh"].iter().cycle().take(48).enumerate()
    {
        let (signal, code) = ENDINGS[round / 4 % 2];
        let mut command = world.command(&format!("exec tripline {command}"));
        let mut run =
            Background(command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap());
        while world.run_folders() == 0 && run.0.try_wait().unwrap().is_none() {}
        std::thread::sleep(std::time::Duration::from_millis(round as u64 / 4 * 3));
        let _ = rustix::process::kill_process_group(run.pid(), signal);
        let ended = run.code();
        assert!(ended == Some(code) || ended == Some(0), "{command:?} in round {round}: {ended:?}");
        assert_eq!(world.run_folders(), 0, "{command:?} in round {round}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn after_a_kill_of_all_its_processes_the_test_ends_and_the_next_run_ends_its_daemons() {
    let ancestors = "echo $PPID $(cut -d' ' -f4 /proc/$PPID/stat) >build/tripline";
    let script = format!(
        "mkdir -p build; {ancestors}; setsid flock build/daemon sleep 600 & until ! flock -n build/daemon true; do :; done; \
         {}",
        stubborn().replace(": >build/ready", "sleep 0.1; : >build/ready")
    );
    let world = table("", &[("a", &*script), ("b", "true")]);
    let run = world.start(&format!("tests/a.sh {NO_LAYERS}"));
    let ids = world.read("build/tripline");
    let others = ids.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().unwrap()));
    let all: Vec<Pid> = others.chain([run.pid()]).collect();
    for signal in [Signal::STOP, Signal::KILL] {
        all.iter().for_each(|pid| _ = rustix::process::kill_process(*pid, signal));
    }
    drop(run);
    wait_for("the test's group to end", || !world.has_processes());
    world.test("tests/b.sh", 0);
    wait_for("the daemon to end", || world.run("flock -n build/daemon true").code == 0);
    world.is_left_clean();
}
