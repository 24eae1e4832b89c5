//! Whenever a command is ended, it leaves no process and no folder.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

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

/// Starts the command, and signals its group a while after its folder has appeared. Returns its exit code.
fn interrupt(world: &World, arguments: &str, signal: Signal, delay: Duration) -> Option<i32> {
    let mut command = world.command(&format!("exec tripline {arguments}"));
    command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let mut run = Background(command.spawn().unwrap());
    while world.run_folders() == 0 && run.0.try_wait().unwrap().is_none() {}
    std::thread::sleep(delay);
    // The group is gone if the command has ended by itself, and then the exit code shows that.
    let _ = rustix::process::kill_process_group(run.pid(), signal);
    let code = run.code();
    assert_eq!(world.run_folders(), 0, "`{arguments}` left a folder after {delay:?}");
    code
}

/// Delays that spread over a command's start-up, each with a signal and the exit code that it should cause.
fn moments() -> Vec<(Duration, Signal, i32)> {
    let mut moments = Vec::new();
    for round in 0..12 {
        let (signal, code) = ENDINGS[round % 2];
        moments.push((Duration::from_millis(round as u64 * 3), signal, code));
    }
    moments
}

#[test]
fn a_signal_at_any_moment_leaves_no_folder_and_is_no_other_error() {
    // None of these commands ends by itself, so only the signal can explain its exit code.
    let endless_test = table("", &[("a", "sleep 600")]);
    let endless_gate = with_tool("requires = ['tool >=1']", "sleep 600");
    for (delay, signal, code) in moments() {
        for (world, arguments) in
            [(&endless_test, "test"), (&endless_test, "exec sleep 600"), (&endless_gate, "explain a.sh")]
        {
            assert_eq!(
                interrupt(world, arguments, signal, delay),
                Some(code),
                "`{arguments}` after {delay:?}"
            );
        }
    }
}

#[test]
fn a_signal_at_any_moment_of_doctor_leaves_no_folder_and_is_no_other_error() {
    let world = table("", &[("a", "true")]);
    for (delay, signal, code) in moments() {
        // Nothing holds `doctor` up, so it may finish before the signal. Then the round is tried with half the delay.
        let mut delay = delay;
        wait_for("a signal to interrupt doctor", || {
            let ended = interrupt(&world, "doctor", signal, delay);
            assert!(ended == Some(code) || ended == Some(0), "after {delay:?}: {ended:?}");
            delay /= 2;
            ended == Some(code)
        });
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
