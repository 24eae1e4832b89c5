//! Stands at both sockets of herdr's stand-in, passes every request on, and writes down those that are no query.

use crate::sys::own_program;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use super::LAYOUT;
use super::routing::HerdrCall;
use crate::base::host::Host;
use crate::base::journal;
use crate::model::StrayRequest;
use crate::sessions::as_text;
use crate::sessions::server::START_LIMIT;
use crate::sys::wait::Deadline;
use crate::sys::{process, socket};

/// All other methods count as changes, so that a new one is never let through.
#[rustfmt::skip]
const QUERIES: &[&str] = &[
    "ping", "session.snapshot", "server.agent_manifests", "events.subscribe", "events.wait", "layout.export",
    "workspace.list", "workspace.get", "worktree.list", "tab.list", "tab.get",
    "agent.list", "agent.get", "agent.read", "agent.explain", "agent.wait",
    "pane.list", "pane.get", "pane.current", "pane.read", "pane.layout", "pane.neighbor", "pane.edges",
    "pane.process_info", "pane.wait_for_output", "pane.graphics.info",
    "plugin.list", "plugin.action.list", "plugin.log.list",
];
const RESIZES: &[&str] = &["pane.resize", "layout.set_split_ratio"];
/// herdr takes no longer one.
const LONGEST_REQUEST: u64 = 1 << 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// Moves the server's sockets into `state`, and puts a relay in their place.
pub fn start(public: &Path, state: &Path) -> io::Result<()> {
    fs::rename(side(public), side(&hidden_socket(state)))?;
    fs::rename(public, hidden_socket(state))?;
    let mut command = Command::new(own_program::path());
    command.arg0(own_program::NAME).arg("__relay").args([public, state]).current_dir("/").process_group(0);
    let mut relay = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Deadline::after(START_LIMIT).poll(|| match relay.try_wait()? {
        Some(status) => Err(io::Error::other(format!("its relay ended ({status})"))),
        None => Ok(socket::connect(public, Deadline::after(START_LIMIT))?.map(drop)),
    })
}

/// Gives the server its sockets back, which ends the relay, and returns what that wrote down.
pub fn finish(public: &Path, state: &Path) -> io::Result<Vec<StrayRequest>> {
    if socket::is_bound(&hidden_socket(state)) {
        // A test may have removed the folder, which the comparison reports.
        let _ = fs::rename(side(&hidden_socket(state)), side(public));
        let _ = fs::rename(hidden_socket(state), public);
    }
    journal::take(&journal_file(state))
}

/// The relay's process. It lasts as long as the server is at its hidden socket.
pub fn run(public: &Path, state: &Path) -> io::Result<()> {
    serve(&side(public), state, relay_terminal)?;
    serve(public, state, relay_requests)?;
    let hidden = hidden_socket(state);
    while socket::is_bound(&hidden) {
        thread::sleep(LOOK_INTERVAL);
    }
    // The server has stopped, and removes only sockets that are its own.
    if hidden.exists() { fs::remove_file(side(public)).and(fs::remove_file(public)) } else { Ok(()) }
}

fn serve(socket: &Path, state: &Path, relay: fn(&UnixStream, &Path) -> io::Result<()>) -> io::Result<()> {
    let (listener, state) = (UnixListener::bind(socket)?, state.to_owned());
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600))?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || relay(&client, &state).or_else(|_| client.shutdown(Shutdown::Both)));
        }
    });
    Ok(())
}

/// The protocol of this socket changes with each version of herdr, so a client is judged by its command.
fn relay_terminal(mut client: &UnixStream, state: &Path) -> io::Result<()> {
    let sender = socket::peer_pid(client)?;
    if let Some(command) =
        HerdrCall::read(&as_text(process::arguments(sender).get(1..).unwrap_or_default())).terminal_change()
    {
        record(command.to_owned(), Some(sender), state);
    }
    let mut server = connect_and_answer(client, &side(&hidden_socket(state)))?;
    let _ = io::copy(&mut client, &mut server);
    server.shutdown(Shutdown::Write)
}

fn relay_requests(client: &UnixStream, state: &Path) -> io::Result<()> {
    let sender = socket::peer_pid(client).ok();
    let (mut requests, mut server) = (BufReader::new(client), None);
    loop {
        let mut line = Vec::new();
        match requests.by_ref().take(LONGEST_REQUEST).read_until(b'\n', &mut line) {
            Err(cause) if cause.kind() != ErrorKind::ConnectionReset => return Err(cause),
            _ if line.is_empty() => break,
            _ => {}
        }
        if let Some(method) = change_in(&line) {
            record(method, sender, state);
        }
        // Only now, since herdr sleeps for 100 ms on a connection that has no request yet.
        let upstream = match &mut server {
            Some(upstream) => upstream,
            None => server.insert(connect_and_answer(client, &hidden_socket(state))?),
        };
        upstream.write_all(&line)?;
    }
    server.map_or(Ok(()), |server| server.shutdown(Shutdown::Write))
}

/// Connects to the server, and copies what it says to the client until it hangs up.
fn connect_and_answer(client: &UnixStream, socket: &Path) -> io::Result<UnixStream> {
    let server = UnixStream::connect(socket)?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
    Ok(server)
}

/// The method of a request that is no query. What is no request at all has an empty one.
fn change_in(line: &[u8]) -> Option<String> {
    let request: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
    let method = request["method"].as_str().unwrap_or_default();
    let is_allowed = line.trim_ascii().is_empty() || QUERIES.contains(&method) || RESIZES.contains(&method);
    (!is_allowed).then(|| method.to_owned())
}

fn record(name: String, sender: Option<i32>, state: &Path) {
    // An unrecorded change must not pass for none: without a relay, the comparison fails the test.
    if journal::append(&journal_file(state), &describe(name, sender)).is_err() {
        std::process::exit(1);
    }
}

/// A sender that waits for no answer may have gone already.
fn describe(name: String, sender: Option<i32>) -> StrayRequest {
    let Some(process) = sender.and_then(process::read).filter(|process| !process.is_zombie) else {
        return StrayRequest { name, by: None, why: Vec::new() };
    };
    let by = process.command_line();
    let why = match by.words.split_first() {
        Some((_, words)) if process.name == "herdr" => {
            let caller = Host { env: process::environment(process.pid), ..Host::default() };
            HerdrCall::read(&as_text(words)).misdirections(&caller)
        }
        _ => Vec::new(),
    };
    StrayRequest { name, by: Some(by), why }
}

fn hidden_socket(state: &Path) -> PathBuf {
    state.join("herdr-stand-in.sock")
}

fn side(socket: &Path) -> PathBuf {
    LAYOUT.side_socket(socket).unwrap_or_default()
}

fn journal_file(state: &Path) -> PathBuf {
    state.join("herdr-requests")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_methods_are_queries() {
        for (line, expected) in [
            (r#"{"id":"x","method":"pane.list"}"#, None),
            (r#"{"method":"pane.resize"}"#, None),
            (" \r\n", None),
            (r#"{"params":{"method":"ping"},"method":"pane.close"}"#, Some("pane.close")),
            (r#"{"method":"pane.list_and_close"}"#, Some("pane.list_and_close")),
            ("ping", Some("")),
        ] {
            assert_eq!(change_in(line.as_bytes()).as_deref(), expected, "{line}");
        }
    }
}
