//! Records the requests to herdr's stand-in. herdr's own log would not do, since it leaves out typed keys.
//!
//! [`start`] moves the server's two sockets to hidden paths, and starts tripline again as a relay, which listens at the
//! public paths. The relay runs [`run`]: it passes everything on, and adds each request that does more than read to a
//! journal. [`finish`] moves the sockets back, and reads the journal.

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
use super::requests::{change_in_frame, change_in_line, read_frame};
use super::routing::HerdrCall;
use crate::base::host::Host;
use crate::base::journal::{self, Journal};
use crate::model::StrayRequest;
use crate::sessions::lossy_strings;
use crate::sessions::server::START_LIMIT;
use crate::sys::wait::Deadline;
use crate::sys::{own_program, process, socket};

/// This is herdr's own limit.
const MAX_REQUEST_BYTES: u64 = 1 << 20;
/// How often the relay checks that the server is still at its hidden socket.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Moves the server's sockets into `state`, and puts a relay in their place.
pub fn start(public: &Path, state: &Path) -> io::Result<()> {
    Journal::create(&journal_file(state))?;
    fs::rename(side_socket(public), side_socket(&hidden_socket(state)))?;
    fs::rename(public, hidden_socket(state))?;
    let mut command = Command::new(own_program::path());
    command.arg0(own_program::NAME).arg("__relay").args([public, state]).current_dir("/").process_group(0);
    let mut relay = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Deadline::after(START_LIMIT).poll(|| match relay.try_wait()? {
        Some(status) => Err(io::Error::other(format!("its relay ended ({status})"))),
        None => Ok(socket::connect(public, Deadline::after(START_LIMIT))?.map(drop)),
    })
}

/// Gives the server its sockets back, which ends the relay, and returns the requests that the relay recorded.
pub fn finish(public: &Path, state: &Path) -> io::Result<Vec<StrayRequest>> {
    if socket::is_bound(&hidden_socket(state)) {
        // A test may have removed the folder, which the comparison reports.
        let _ = fs::rename(side_socket(&hidden_socket(state)), side_socket(public));
        let _ = fs::rename(hidden_socket(state), public);
    }
    Journal::open(&journal_file(state))?.take()
}

/// The relay's main function. It returns once the server is no longer at its hidden socket.
pub fn run(public: &Path, state: &Path) -> io::Result<()> {
    serve(&side_socket(public), state, relay_frames)?;
    serve(public, state, relay_requests)?;
    let hidden = hidden_socket(state);
    while socket::is_bound(&hidden) {
        thread::sleep(POLL_INTERVAL);
    }
    if !hidden.exists() {
        // `finish` has moved the server's sockets back.
        return Ok(());
    }
    // The server has stopped. It removes only its own sockets, so the relay must remove the public ones.
    let removed_side = fs::remove_file(side_socket(public));
    let removed_main = fs::remove_file(public);
    removed_side.and(removed_main)
}

/// Listens at `socket` in the background, and calls `relay` for each client in a thread of its own.
fn serve(socket: &Path, state: &Path, relay: fn(&UnixStream, &Path) -> io::Result<()>) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600))?;
    let state = state.to_owned();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || {
                if relay(&client, &state).is_err() {
                    let _ = client.shutdown(Shutdown::Both);
                }
            });
        }
    });
    Ok(())
}

/// Relays a client of the side socket, a frame at a time. A request is recorded before the server sees it.
///
/// The messages that attach to a terminal change with each version of herdr, so the client's command line is judged in
/// their place.
fn relay_frames(client: &UnixStream, state: &Path) -> io::Result<()> {
    // macOS names no sender that has hung up already.
    let sender = socket::peer_pid(client).ok();
    let argv = sender.map(process::arguments).unwrap_or_default();
    let words = lossy_strings(argv.get(1..).unwrap_or_default());
    if let Some(command) = HerdrCall::read(&words).terminal_change() {
        record(command.to_owned(), sender, state);
    }
    let mut server = connect_and_answer(client, &side_socket(&hidden_socket(state)))?;
    loop {
        match read_frame(client) {
            Ok(frame) => {
                if let Some(method) = change_in_frame(&frame) {
                    record(method, sender, state);
                }
                // If the stand-in has hung up, the later requests still count. The live server might have taken them.
                let _ = server.write_all(&frame);
            }
            Err(cause) => {
                if cause.kind() == ErrorKind::InvalidData {
                    record(String::new(), sender, state);
                }
                return server.shutdown(Shutdown::Write);
            }
        }
    }
}

/// Relays a client of the main socket, a line at a time. A request is recorded before the server sees it.
fn relay_requests(client: &UnixStream, state: &Path) -> io::Result<()> {
    let sender = socket::peer_pid(client).ok();
    let mut requests = BufReader::new(client);
    let mut server = None;
    loop {
        let mut line = Vec::new();
        if let Err(cause) = requests.by_ref().take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line)
            && cause.kind() != ErrorKind::ConnectionReset
        {
            return Err(cause);
        }
        if line.is_empty() {
            break;
        }
        if let Some(method) = change_in_line(&line) {
            record(method, sender, state);
        }
        // The relay connects only now, since herdr sleeps for 100 ms on a connection that has no request yet.
        let upstream = match &mut server {
            Some(upstream) => upstream,
            None => server.insert(connect_and_answer(client, &hidden_socket(state))?),
        };
        upstream.write_all(&line)?;
    }
    if let Some(server) = server {
        server.shutdown(Shutdown::Write)?;
    }
    Ok(())
}

/// Connects to the server, and starts a thread that copies its answers to the client until the server hangs up.
fn connect_and_answer(client: &UnixStream, socket: &Path) -> io::Result<UnixStream> {
    let server = UnixStream::connect(socket)?;
    let mut from = server.try_clone()?;
    let mut to = client.try_clone()?;
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
    Ok(server)
}

fn record(name: String, sender: Option<i32>, state: &Path) {
    // If this fails the journal is gone, and the check fails the test.
    let _ = journal::append(&journal_file(state), &describe(name, sender));
}

/// Adds to a request who sent it, and why it reached the default session.
fn describe(name: String, sender: Option<i32>) -> StrayRequest {
    // A sender that waits for no answer may have gone already.
    let Some(process) = sender.and_then(process::read).filter(|process| !process.is_zombie) else {
        return StrayRequest { name, by: None, why: Vec::new() };
    };
    let by = process.command_line();
    let why = match by.words.split_first() {
        Some((_, words)) if process.name == "herdr" => {
            let caller = Host { env: process::environment(process.pid), ..Host::default() };
            HerdrCall::read(&lossy_strings(words)).misdirections(&caller)
        }
        _ => Vec::new(),
    };
    StrayRequest { name, by: Some(by), why }
}

fn hidden_socket(state: &Path) -> PathBuf {
    state.join("herdr-stand-in.sock")
}

fn side_socket(socket: &Path) -> PathBuf {
    LAYOUT.side_socket(socket).unwrap_or_default()
}

fn journal_file(state: &Path) -> PathBuf {
    state.join("herdr-requests")
}
