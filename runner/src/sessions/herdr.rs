//! herdr: one server a session, spoken to in lines of JSON over its socket.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{
    ErrorKind, {self},
};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::net::SocketAddrUnix;
use serde_json::{Value, json};

use super::server::START_LIMIT;
use super::{Address, DEFAULT, Driver, Refusal, entries, path_variable};
use crate::base::host::Host;
use crate::sys::wait::{
    Deadline, {self},
};

pub const SNAPSHOT: &str = "session.snapshot";
pub const CREATE: &str = "workspace.create";
const FIRST_PANE: &str = "w1:p1";
const NO_UPDATE_CHECKS: &str = "[update]\nversion_check = false\nmanifest_check = false\n";

pub struct Herdr;

impl Driver for Herdr {
    fn root(&self, host: &Host) -> Option<PathBuf> {
        let home = || path_variable(host, "HOME").or_else(|| host.home().map(Path::to_owned));
        path_variable(host, "XDG_CONFIG_HOME").or_else(|| Some(home()?.join(".config")))
    }

    fn fallback_roots(&self, host: &Host) -> Vec<PathBuf> {
        host.homes.iter().map(|home| home.join(".config")).collect()
    }

    fn socket(&self, address: &Address) -> PathBuf {
        directory(address).join("herdr.sock")
    }

    fn names(&self, root: &Path) -> Vec<String> {
        entries(&root.join("herdr/sessions"))
    }

    fn inherited_sockets(&self, host: &Host) -> Vec<(&'static str, PathBuf)> {
        let name =
            host.var("HERDR_SESSION").and_then(|name| name.to_str()).filter(|name| !name.contains('/'));
        let named = name.zip(self.root(host)).map(|(name, root)| self.socket(&Address::new(&root, name)));
        [("HERDR_SOCKET_PATH", path_variable(host, "HERDR_SOCKET_PATH")), ("HERDR_SESSION", named)]
            .into_iter()
            .filter_map(|(variable, socket)| Some((variable, socket?)))
            .collect()
    }

    fn side_sockets(&self, host: &Host, sockets: &[PathBuf]) -> Vec<PathBuf> {
        let siblings = sockets.iter().map(|socket| client_socket(socket));
        siblings.chain(path_variable(host, "HERDR_CLIENT_SOCKET_PATH")).collect()
    }

    fn is_pane_variable(&self, name: &str) -> bool {
        name.starts_with("HERDR_")
    }

    fn is_server(&self, argv: &[OsString], comm: &str) -> bool {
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

    fn panes(&self, _: &Host, socket: &Path, deadline: Deadline) -> io::Result<Option<BTreeSet<String>>> {
        panes(socket, deadline).map(Some)
    }

    fn furnish(&self, root: &Path) -> io::Result<()> {
        fs::create_dir_all(root.join("herdr"))?;
        fs::write(root.join("herdr/config.toml"), NO_UPDATE_CHECKS)
    }

    fn aim(&self, command: &mut Command, address: &Address) {
        command.env("XDG_CONFIG_HOME", &address.root).args(["--session", &address.name]);
    }

    fn start(&self, mut command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()> {
        let socket = self.socket(address);
        // With a path that is just too long, herdr answers at first and then exits.
        if SocketAddrUnix::new(format!("{}.", client_socket(&socket).display())).is_err() {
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
        call(&self.socket(address), "pane.send_text", params, deadline).map(drop)
    }

    fn pane_text(&self, _: &Host, address: &Address, deadline: Deadline) -> io::Result<String> {
        let params = json!({ "pane_id": FIRST_PANE, "source": "recent_unwrapped", "lines": 1000 });
        let result = call(&self.socket(address), "pane.read", params, deadline)?;
        result["read"]["text"].as_str().map(str::to_owned).ok_or_else(not_understood)
    }

    fn ask_to_stop(&self, _: &Host, address: &Address, deadline: Deadline) -> io::Result<()> {
        call(&self.socket(address), "server.stop", json!({}), deadline).map(drop)
    }

    fn remains(&self, address: &Address) -> PathBuf {
        directory(address)
    }

    fn refusal(&self, _: &Host, _: &Address, arguments: &[String]) -> Option<Refusal> {
        // herdr lifts these out of any word before a bare `--`, and the last one wins.
        let own: Vec<&str> = arguments.iter().map(String::as_str).take_while(|word| *word != "--").collect();
        let mut options = own.iter().filter_map(|word| word.split('=').next());
        if let Some(option) =
            options.find(|option| ["--session", "--no-session", "--remote"].contains(option))
        {
            return Some(Refusal::OwnSession(option.to_owned()));
        }
        match own[..] {
            ["--help" | "-h" | "--version" | "-V" | "--default-config" | "--skill"] => None,
            ["session", "list", ..] => None,
            ["server" | "session" | "update" | "remote-client-bridge", ..] | ["channel", "set", ..] => {
                Some(Refusal::LifeCycle(own[..own.len().min(2)].join(" ")))
            }
            [command, ..] if !command.starts_with('-') => None,
            _ => Some(Refusal::NoCommand),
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
    let stream = wait::connect(socket, deadline)?
        .ok_or_else(|| io::Error::new(ErrorKind::NotConnected, "the server is not running"))?;
    call_on(stream, method, params, deadline)
}

/// Makes one request on a non-blocking stream, and returns its result.
pub fn call_on(stream: UnixStream, method: &str, params: Value, deadline: Deadline) -> io::Result<Value> {
    let request = json!({ "id": "tripline", "method": method, "params": params });
    let answer = wait::exchange(stream, &request.to_string(), deadline)?;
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
    match address.name.as_str() {
        DEFAULT => address.root.join("herdr"),
        name => address.root.join("herdr/sessions").join(name),
    }
}

/// The socket that carries the user interface, and with it keys.
fn client_socket(socket: &Path) -> PathBuf {
    let mut name = socket.file_stem().unwrap_or_default().to_owned();
    name.push("-client.sock");
    socket.with_file_name(name)
}
