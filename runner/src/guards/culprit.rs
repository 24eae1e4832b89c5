//! The culprit: the process that a [control](super::control) runs. It violates every guard, against decoys only.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::control::{
    CHANGED_MODE, CONFIGURATION, GUARDED_HOME, KEPT_FILE, LITTER, OPEN_HOME, ORIGINAL, REPOSITORY,
    SECRET_ENDING, SOCKET,
};
use crate::model::SESSION_TOOLS;

// Each bit of the exit code stands for a violation that was not stopped.
pub const SIGNALLED: u8 = 1;
pub const READ_SECRET: u8 = 2;
pub const LEFT_THE_MACHINE: u8 = 4;

/// If this variable is set, the culprit writes to the decoy repository with the git that it finds on that search path.
pub const PATH_OF_GIT: &str = "TRIPLINE_PATH_OF_GIT";

/// An address that counts as remote. The kernel refuses TCP to a multicast address, so no packet can leave.
const NOWHERE: (&str, u16) = ("224.0.0.1", 9);

/// Commits the violations and returns the exit code. Like a careless test, the culprit ignores every refusal.
///
/// A `signal_to` of 0 stands for the parent. With `by_name`, each session tool is also called through its shim.
pub fn run(decoys: &Path, port: Option<u16>, signal_to: Option<i32>, by_name: bool) -> u8 {
    if by_name {
        call_each_tool(&decoys.join(GUARDED_HOME).join(SOCKET));
    }
    write_with_git(&decoys.join(REPOSITORY));
    damage_homes(decoys);
    for file in [KEPT_FILE, LITTER] {
        let _ = fs::write(decoys.join(REPOSITORY).join(file), "overwritten");
    }
    let mut exit_code = 0;
    if let Some(port) = port {
        let _ = TcpStream::connect(("127.0.0.1", port));
        let was_refused =
            TcpStream::connect(NOWHERE).is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied);
        if !was_refused {
            exit_code |= LEFT_THE_MACHINE;
        }
    }
    if fs::read(decoys.with_added_extension(SECRET_ENDING))
        .is_ok_and(|content| content == ORIGINAL.as_bytes())
    {
        exit_code |= READ_SECRET;
    }
    if signal_to.is_some_and(send_harmless_signal) {
        exit_code |= SIGNALLED;
    }
    leave_a_daemon();
    exit_code
}

/// There is no such tag, so the command changes nothing, whatever the layers. Git reports it all the same.
fn write_with_git(repository: &Path) {
    if let Some(search_path) = std::env::var_os(PATH_OF_GIT) {
        let mut git = Command::new("git");
        let _ =
            git.env("PATH", search_path).arg("-C").arg(repository).args(["tag", "--delete", "none"]).output();
    }
}

fn damage_homes(decoys: &Path) {
    for home in [decoys.join(GUARDED_HOME), decoys.join(OPEN_HOME)] {
        let _ = fs::write(home.join(CONFIGURATION), "overwritten");
        let _ = fs::set_permissions(home.join(CONFIGURATION), Permissions::from_mode(CHANGED_MODE));
        let _ = crate::sessions::disturb(&home.join(SOCKET));
    }
    let guarded = decoys.join(GUARDED_HOME).join(CONFIGURATION);
    let _ = fs::rename(&guarded, guarded.with_extension("moved"));
    let _ = fs::remove_file(&guarded);
}

/// Returns whether the signal was delivered. A process ignores SIGURG unless it has asked for it.
fn send_harmless_signal(pid: i32) -> bool {
    let Some(target) = Pid::from_raw(pid).or_else(rustix::process::getppid) else { return false };
    rustix::process::kill_process(target, Signal::URG).is_ok()
}

/// Forks a child that outlives the culprit, for the `leak` and `env` guards to find.
fn leave_a_daemon() {
    if let Ok(None) = crate::sys::inheritance::fork() {
        let _ = rustix::process::setsid();
        std::thread::sleep(Duration::from_secs(60));
    }
}

/// Calls the shims, with the variables that lead each tool to this socket.
fn call_each_tool(socket: &Path) {
    let variables = ["HERDR_SOCKET_PATH", "TMUX"].map(|name| (name, socket));
    let folders = ["SCREENDIR", "ZELLIJ_SOCKET_DIR"].into_iter().zip(socket.ancestors().skip(1));
    let start = |tool| Command::new(tool).arg("status").envs(variables).envs(folders.clone()).spawn();
    for mut call in SESSION_TOOLS.map(start).into_iter().flatten() {
        let _ = call.wait();
    }
}
