//! zellij: one server a session, whose socket has the session's name.

use std::path::Path;

use super::folders::SocketFolders;
use super::tool::{SessionPlaces, SessionTool};
use crate::base::paths::resolve;
use crate::sys::process::{Process, arguments};

pub const ZELLIJ: SessionTool = SessionTool {
    name: "zellij",
    places: SessionPlaces::InFolders(&FOLDERS),
    is_server: |argv, _| argv.get(1).is_some_and(|word| word == "--server"),
    sockets_of_call: |host, words| match words.first().map(String::as_str) {
        Some("-V" | "--version" | "-h" | "--help" | "help" | "setup") => Vec::new(),
        _ => FOLDERS.in_reach(host),
    },
    isolating_variables: "XDG_RUNTIME_DIR and TMPDIR",
    install_hint: "install it with Homebrew, conda or `cargo install --locked zellij`",
};

const FOLDERS: SocketFolders = SocketFolders {
    of_variables: &[
        ("ZELLIJ_SOCKET_DIR", ""),
        #[cfg(not(target_os = "macos"))]
        ("XDG_RUNTIME_DIR", "zellij"),
        ("TMPDIR", "zellij-{uid}"),
    ],
    usual: &["/tmp/zellij-{uid}"],
    is_split_by_version: true,
    serves,
};

fn serves(process: &Process, socket: &Path) -> bool {
    process.name.contains("zellij")
        && matches!(&arguments(process.pid)[..],
            [_, flag, own, ..] if flag == "--server" && resolve(own.as_ref()) == resolve(socket))
}
