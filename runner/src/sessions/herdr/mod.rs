//! herdr: one server a session, spoken to in lines of JSON over its socket.

mod labs;
pub mod relay;
mod routing;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

pub use self::labs::HerdrLabs;
use self::routing::HerdrCall;
use super::layout::{SessionVariable, SocketLayout};
use super::tool::{SessionPlaces, SessionTool};
use crate::sys::socket;
use crate::sys::wait::Deadline;

pub const SNAPSHOT: &str = "session.snapshot";
pub const CREATE: &str = "workspace.create";

pub const HERDR: SessionTool = SessionTool {
    name: "herdr",
    places: SessionPlaces::ByName(&LAYOUT),
    is_server,
    sockets_of_call: |host, words| HerdrCall::read(words).sockets(host),
    isolating_variables: "HOME and XDG_CONFIG_HOME",
    install_hint: "install it with Homebrew, mise or Nix, or with https://herdr.dev/install.sh",
};

pub const LAYOUT: SocketLayout = SocketLayout {
    root_variable: "XDG_CONFIG_HOME",
    needs_existing_root: false,
    usual_root: "~/.config",
    default_socket: "herdr/herdr.sock",
    named_socket: "herdr/sessions/{name}/herdr.sock",
    // It carries the user interface, and with it keys.
    side_socket_ending: Some("-client.sock"),
    leaves_sockets: false,
    session_variables: &[
        (routing::SOCKET_VARIABLE, SessionVariable::Socket),
        (routing::SIDE_SOCKET_VARIABLE, SessionVariable::SideSocket),
        (routing::NAME_VARIABLE, SessionVariable::Name),
    ],
    pane_variables: &["HERDR_*"],
    panes: |_, socket, deadline| panes(socket, deadline).map(Some),
};

fn is_server(argv: &[OsString], comm: &str) -> bool {
    let Some((program, arguments)) = argv.split_first() else { return false };
    let words = super::as_text(arguments);
    // `server stop` and the like are clients; after a live handoff the server has options.
    (comm == "herdr" || Path::new(program).ends_with("herdr"))
        && match HerdrCall::read(&words).command[..] {
            ["server"] => true,
            ["server", next, ..] => next.starts_with("--") && next != "--help",
            _ => false,
        }
}

/// A pane's id names its workspace. Its terminal's id is what tells it from the same pane after a restart.
fn panes(socket: &Path, deadline: Deadline) -> io::Result<BTreeSet<String>> {
    let result = call(socket, SNAPSHOT, json!({}), deadline)?;
    let describe = |pane: &Value| {
        let id = |key: &str| pane[key].as_str();
        Some(format!("{} ({} {})", id("pane_id")?, id("tab_id")?, id("terminal_id")?))
    };
    let panes = result["snapshot"]["panes"].as_array();
    panes.and_then(|panes| panes.iter().map(describe).collect()).ok_or_else(not_understood)
}

fn call(socket: &Path, method: &str, params: Value, deadline: Deadline) -> io::Result<Value> {
    let stream = socket::connect(socket, deadline)?
        .ok_or_else(|| io::Error::new(ErrorKind::NotConnected, "the server is not running"))?;
    call_on(stream, method, params, deadline)
}

/// Makes one request on a non-blocking stream, and returns its result.
pub fn call_on(stream: UnixStream, method: &str, params: Value, deadline: Deadline) -> io::Result<Value> {
    let request = json!({ "id": "tripline", "method": method, "params": params });
    let answer = socket::exchange(stream, &request.to_string(), deadline)?;
    let answer: Value = serde_json::from_slice(&answer).map_err(|_| not_understood())?;
    match (answer.get("result"), answer["error"]["message"].as_str()) {
        (Some(result), _) => Ok(result.clone()),
        (None, Some(message)) => Err(io::Error::other(format!("herdr refused `{method}`: {message}"))),
        (None, None) => Err(not_understood()),
    }
}

fn not_understood() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the answer is not in herdr's protocol")
}
