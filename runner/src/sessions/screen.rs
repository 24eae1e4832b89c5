//! GNU screen: one server a session, whose socket is called `PID.NAME`.
//!
//! A session is compared by its processes. A query would show in it, and needs a client of the server's version.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::folders::SocketFolders;
use super::tool::{SessionPlaces, SessionTool};
use crate::base::host::Host;
use crate::sys::process::Process;

pub const SCREEN: SessionTool = SessionTool {
    name: "screen",
    places: SessionPlaces::InFolders(&FOLDERS),
    is_server,
    sockets_of_call,
    isolating_variables: "SCREENDIR",
    install_hint: "install it with `apt install screen` or `brew install screen`",
};

const FOLDERS: SocketFolders = SocketFolders {
    from_variables: &[
        ("SCREENDIR", ""),
        #[cfg(target_os = "macos")]
        ("TMPDIR", ".screen"),
    ],
    defaults: &["/var/run/screen/S-{user}", "/tmp/screens/S-{user}", "/tmp/uscreens/S-{user}", "~/.screen"],
    is_split_by_version: false,
    serves,
};

/// The server renames itself in capitals.
fn is_server(argv: &[OsString], _short_name: &str) -> bool {
    argv.first().is_some_and(|title| title == "SCREEN")
}

fn sockets_of_call(host: &Host, words: &[String]) -> Vec<PathBuf> {
    let mut options = words.iter().map(String::as_str).take_while(|word| word.starts_with('-'));
    // With a value after it, `-h` sets the size of the history.
    let only_prints =
        words == ["-h"] || options.any(|word| ["-v", "--version", "-help", "--help"].contains(&word));
    if only_prints { Vec::new() } else { FOLDERS.in_reach(host) }
}

fn serves(process: &Process, socket: &Path) -> bool {
    let name = socket.file_name().unwrap_or_default().to_string_lossy();
    let pid_in_name = name.split('.').next().and_then(|pid| pid.parse().ok());
    pid_in_name == Some(process.pid) && process.name.to_lowercase().starts_with("screen")
}
