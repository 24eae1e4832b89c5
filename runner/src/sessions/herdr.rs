//! herdr: one server a session, spoken to in lines of JSON over its socket.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use rustix::net::SocketAddrUnix;
use serde_json::{Value, json};

use super::Address;
use super::driver::{LabDriver, LabRefusal};
use super::server::START_LIMIT;
use super::tool::{SessionTool, SessionVariable};
use crate::base::host::Host;
use crate::sys::socket;
use crate::sys::wait::Deadline;

pub const SNAPSHOT: &str = "session.snapshot";
pub const CREATE: &str = "workspace.create";
const FIRST_PANE: &str = "w1:p1";
const NO_UPDATE_CHECKS: &str = "[update]\nversion_check = false\nmanifest_check = false\n";

pub const HERDR: SessionTool = SessionTool {
    name: "herdr",
    root_variable: "XDG_CONFIG_HOME",
    needs_existing_root: false,
    usual_root: "~/.config",
    default_socket: "herdr/herdr.sock",
    named_socket: "herdr/sessions/{name}/herdr.sock",
    // It carries the user interface, and with it keys.
    side_socket_ending: Some("-client.sock"),
    leaves_sockets: false,
    session_variables: &[
        ("HERDR_SOCKET_PATH", SessionVariable::Socket),
        ("HERDR_CLIENT_SOCKET_PATH", SessionVariable::SideSocket),
        ("HERDR_SESSION", SessionVariable::Name),
    ],
    pane_variables: &["HERDR_*"],
    is_server,
    panes: |_, socket, deadline| panes(socket, deadline).map(Some),
    isolating_variables: "HOME and XDG_CONFIG_HOME",
    install_hint: "install it with Homebrew, mise or Nix, or with https://herdr.dev/install.sh",
};

fn is_server(argv: &[OsString], comm: &str) -> bool {
    let Some((program, arguments)) = argv.split_first() else { return false };
    let mut words = Vec::new();
    let mut arguments = arguments.iter().map(|word| word.to_string_lossy());
    while let Some(word) = arguments.next() {
        if word == "--session" {
            arguments.next();
        } else if !word.starts_with("--session=") {
            words.push(word);
        }
    }
    // `server stop` and the like are clients; after a live handoff the server has options.
    (comm == "herdr" || Path::new(program).ends_with("herdr"))
        && words.first().is_some_and(|word| word == "server")
        && words.get(1).is_none_or(|word| word.starts_with("--") && word != "--help")
}

pub struct HerdrLabs;

impl LabDriver for HerdrLabs {
    fn tool(&self) -> &'static SessionTool {
        &HERDR
    }

    fn furnish(&self, root: &Path) -> io::Result<()> {
        fs::create_dir_all(root.join("herdr"))?;
        fs::write(root.join("herdr/config.toml"), NO_UPDATE_CHECKS)
    }

    fn aim(&self, command: &mut Command, address: &Address) {
        command.env("XDG_CONFIG_HOME", &address.root).args(["--session", &address.name]);
    }

    fn start(&self, mut command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()> {
        let socket = HERDR.socket(address);
        // With a path that is just too long, herdr answers at first and then exits.
        if SocketAddrUnix::new(format!("{}.", HERDR.side_socket(&socket).unwrap_or_default().display()))
            .is_err()
        {
            return Err(io::Error::other("its socket's path is too long; use a shorter name or HOME"));
        }
        let directory = directory(address);
        fs::create_dir_all(&directory)?;
        // Sessions share config.toml, which is the user's unless `furnish` wrote it.
        if !fs::read_to_string(address.root.join("herdr/config.toml"))
            .is_ok_and(|text| text == NO_UPDATE_CHECKS)
        {
            let own = directory.join("tripline-config.toml");
            fs::write(&own, NO_UPDATE_CHECKS)?;
            command.env("HERDR_CONFIG_PATH", own);
        }
        let log = directory.join("tripline-server.log");
        command.arg("server").process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
        let mut server = command.stderr(fs::File::create(&log)?).spawn()?;
        open_first_pane(&mut server, &socket, startup).map_err(|cause| {
            let _ = server.kill();
            let _ = server.wait();
            let said = fs::read_to_string(&log).unwrap_or_default();
            io::Error::other(format!("{cause}\n{said}").trim_end().to_owned())
        })
    }

    fn type_text(&self, _: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()> {
        let params = json!({ "pane_id": FIRST_PANE, "text": text });
        call(&HERDR.socket(address), "pane.send_text", params, deadline).map(drop)
    }

    fn pane_text(&self, _: &Host, address: &Address, deadline: Deadline) -> io::Result<String> {
        let params = json!({ "pane_id": FIRST_PANE, "source": "recent_unwrapped", "lines": 1000 });
        let result = call(&HERDR.socket(address), "pane.read", params, deadline)?;
        result["read"]["text"].as_str().map(str::to_owned).ok_or_else(not_understood)
    }

    fn ask_to_stop(&self, _: &Host, address: &Address, deadline: Deadline) -> io::Result<()> {
        call(&HERDR.socket(address), "server.stop", json!({}), deadline).map(drop)
    }

    fn remains(&self, address: &Address) -> PathBuf {
        directory(address)
    }

    fn refusal(&self, _: &Host, _: &Address, arguments: &[String]) -> Option<LabRefusal> {
        // herdr lifts these out of any word before a bare `--`, and the last one wins.
        let own: Vec<&str> = arguments.iter().map(String::as_str).take_while(|word| *word != "--").collect();
        let mut options = own.iter().filter_map(|word| word.split('=').next());
        if let Some(option) =
            options.find(|option| ["--session", "--no-session", "--remote"].contains(option))
        {
            return Some(LabRefusal::OwnSession(option.to_owned()));
        }
        match own[..] {
            ["--help" | "-h" | "--version" | "-V" | "--default-config" | "--skill"] => None,
            ["session", "list", ..] => None,
            ["server" | "session" | "update" | "remote-client-bridge", ..] | ["channel", "set", ..] => {
                Some(LabRefusal::LifeCycle(own[..own.len().min(2)].join(" ")))
            }
            [command, ..] if !command.starts_with('-') => None,
            _ => Some(LabRefusal::NoCommand),
        }
    }
}

/// Waits until a new server serves its workspaces, and makes one unless it has restored some.
fn open_first_pane(server: &mut Child, socket: &Path, startup: Option<&Path>) -> io::Result<()> {
    let deadline = Deadline::after(START_LIMIT);
    let restored = deadline.poll(|| match server.try_wait()? {
        Some(status) => Err(io::Error::other(format!("the server ended ({status})"))),
        None => Ok(panes(socket, deadline).ok()),
    })?;
    if restored.is_empty() {
        let env = startup.map_or(json!({}), |file| json!({ "ENV": file.to_string_lossy() }));
        call(socket, CREATE, json!({ "env": env }), deadline)?;
    }
    Ok(())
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

fn directory(address: &Address) -> PathBuf {
    let mut directory = HERDR.socket(address);
    directory.pop();
    directory
}
