//! GNU screen: one server a session, whose socket is called `PID.NAME`.

use std::path::Path;

use super::folders::SocketFolders;
use super::tool::{SessionPlaces, SessionTool};
use crate::sys::process::Process;

pub const SCREEN: SessionTool = SessionTool {
    name: "screen",
    places: SessionPlaces::InFolders(&FOLDERS),
    is_server: |argv, _| argv.first().is_some_and(|title| title == "SCREEN"),
    sockets_of_call: |host, words| {
        let mut options = words.iter().map(String::as_str).take_while(|word| word.starts_with('-'));
        let only_prints =
            words == ["-h"] || options.any(|word| ["-v", "--version", "-help", "--help"].contains(&word));
        if only_prints { Vec::new() } else { FOLDERS.in_reach(host) }
    },
    isolating_variables: "SCREENDIR",
    install_hint: "install it with `apt install screen` or `brew install screen`",
};

const FOLDERS: SocketFolders = SocketFolders {
    of_variables: &[
        ("SCREENDIR", ""),
        #[cfg(target_os = "macos")]
        ("TMPDIR", ".screen"),
    ],
    usual: &["/var/run/screen/S-{user}", "/tmp/screens/S-{user}", "/tmp/uscreens/S-{user}", "~/.screen"],
    is_split_by_version: false,
    serves,
};

fn serves(process: &Process, socket: &Path) -> bool {
    let name = socket.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').next().and_then(|pid| pid.parse().ok()) == Some(process.pid)
        && process.name.to_lowercase().starts_with("screen")
}
