//! zellij: one server a session, whose socket has the session's name.
//!
//! A session is compared by its processes. A query would show in its log, and needs a client of the server's version.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::folders::SocketFolders;
use super::tool::{SessionPlaces, SessionTool};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::sys::process::{Process, arguments};

pub const ZELLIJ: SessionTool = SessionTool {
    name: "zellij",
    places: SessionPlaces::InFolders(&FOLDERS),
    is_server,
    sockets_of_call,
    isolating_variables: "XDG_RUNTIME_DIR and TMPDIR",
    install_hint: "install it with Homebrew, conda or `cargo install --locked zellij`",
};

const FOLDERS: SocketFolders = SocketFolders {
    from_variables: &[
        ("ZELLIJ_SOCKET_DIR", ""),
        #[cfg(not(target_os = "macos"))]
        ("XDG_RUNTIME_DIR", "zellij"),
        ("TMPDIR", "zellij-{uid}"),
    ],
    defaults: &["/tmp/zellij-{uid}"],
    is_split_by_version: true,
    serves,
};

fn is_server(argv: &[OsString], _short_name: &str) -> bool {
    argv.get(1).is_some_and(|word| word == "--server")
}

fn sockets_of_call(host: &Host, words: &[String]) -> Vec<PathBuf> {
    match words.first().map(String::as_str) {
        Some("-V" | "--version" | "-h" | "--help" | "help" | "setup") => Vec::new(),
        _ => FOLDERS.in_reach(host),
    }
}

/// A server is started as `zellij --server SOCKET`.
fn serves(process: &Process, socket: &Path) -> bool {
    if !process.name.contains("zellij") {
        return false;
    }
    match &arguments(process.pid)[..] {
        [_, flag, served, ..] => flag == "--server" && resolve(served.as_ref()) == resolve(socket),
        _ => false,
    }
}
