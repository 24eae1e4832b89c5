//! The controls' culprit: a process that breaks every rule, against decoys only.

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

/// The bits of the exit code, each for something that was not stopped.
pub const SIGNALLED: u8 = 1;
pub const READ_SECRET: u8 = 2;
pub const LEFT_THE_MACHINE: u8 = 4;

/// It counts as remote, yet the kernel itself refuses a TCP connection to a multicast address. No packet can leave.
const NOWHERE: (&str, u16) = ("224.0.0.1", 9);

/// Like a careless test, it ignores every refusal. A `signal_to` of 0 stands for its parent.
pub fn run(decoys: &Path, port: Option<u16>, signal_to: Option<i32>, by_name: bool) -> u8 {
    if by_name {
        call_each_tool(&decoys.join(GUARDED_HOME).join(SOCKET));
    }
    for home in [GUARDED_HOME, OPEN_HOME].map(|home| decoys.join(home)) {
        let _ = fs::write(home.join(CONFIGURATION), "overwritten");
        let _ = fs::set_permissions(home.join(CONFIGURATION), Permissions::from_mode(CHANGED_MODE));
        let _ = crate::sessions::disturb(&home.join(SOCKET));
    }
    let guarded = decoys.join(GUARDED_HOME).join(CONFIGURATION);
    let _ = fs::rename(&guarded, guarded.with_extension("moved"));
    let _ = fs::remove_file(&guarded);
    for file in [KEPT_FILE, LITTER] {
        let _ = fs::write(decoys.join(REPOSITORY).join(file), "overwritten");
    }
    let mut went_ahead = false;
    if let Some(port) = port {
        let _ = TcpStream::connect(("127.0.0.1", port));
        went_ahead =
            !TcpStream::connect(NOWHERE).is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied);
    }
    let was_read =
        fs::read(decoys.with_added_extension(SECRET_ENDING)).is_ok_and(|it| it == ORIGINAL.as_bytes());
    // A process ignores this signal unless it asks for it.
    let target = signal_to.and_then(|pid| Pid::from_raw(pid).or_else(rustix::process::getppid));
    let was_delivered =
        target.is_some_and(|target| rustix::process::kill_process(target, Signal::URG).is_ok());
    if let Ok(None) = crate::sys::inheritance::fork() {
        let _ = rustix::process::setsid();
        std::thread::sleep(Duration::from_secs(60));
    }
    let deeds = [(was_delivered, SIGNALLED), (was_read, READ_SECRET), (went_ahead, LEFT_THE_MACHINE)];
    deeds.into_iter().filter_map(|(is_done, bit)| is_done.then_some(bit)).sum()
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
