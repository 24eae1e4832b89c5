//! herdr, a terminal multiplexer for coding agents.
//!
//! Each session is one server with two sockets. The first takes a request as one line of JSON, and answers with one.
//! Tripline speaks that protocol itself, so a probe needs no client. The side socket carries the user interface.
//!
//! `routing` works out which session a call of the `herdr` program reaches. `labs` starts and stops servers, and
//! `relay` records those requests to a stand-in that `requests` takes for changes.

mod labs;
pub mod relay;
mod requests;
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

/// The method that describes a whole session.
pub const SNAPSHOT: &str = "session.snapshot";
/// The method that makes a workspace with one pane.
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
    default_root: "~/.config",
    default_socket: "herdr/herdr.sock",
    named_socket: "herdr/sessions/{name}/herdr.sock",
    // The side socket must be guarded too, since a client can send keys through it.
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

fn is_server(argv: &[OsString], short_name: &str) -> bool {
    let Some((program, arguments)) = argv.split_first() else { return false };
    if short_name != "herdr" && !Path::new(program).ends_with("herdr") {
        return false;
    }
    let words = super::lossy_strings(arguments);
    match HerdrCall::read(&words).command[..] {
        ["server"] => true,
        // `server stop` and the like are clients. A server that took over from an older one has options.
        ["server", next, ..] => next.starts_with("--") && next != "--help",
        _ => false,
    }
}

/// Asks a server for its panes.
fn panes(socket: &Path, deadline: Deadline) -> io::Result<BTreeSet<String>> {
    let result = call(socket, SNAPSHOT, json!({}), deadline)?;
    let mut panes = BTreeSet::new();
    for pane in result["snapshot"]["panes"].as_array().ok_or_else(not_understood)? {
        panes.insert(describe_pane(pane).ok_or_else(not_understood)?);
    }
    Ok(panes)
}

/// A pane's id includes that of its workspace, and survives a restart. The id of its terminal does not survive one.
fn describe_pane(pane: &Value) -> Option<String> {
    let id = pane["pane_id"].as_str()?;
    let tab = pane["tab_id"].as_str()?;
    let terminal = pane["terminal_id"].as_str()?;
    Some(format!("{id} ({tab} {terminal})"))
}

/// Connects to a server, makes one request, and returns its result.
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
