//! herdr's labs and stand-ins.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use rustix::net::SocketAddrUnix;
use serde_json::json;

use super::routing::{HerdrCall, NAME_VARIABLE, SOCKET_VARIABLE};
use super::{CREATE, HERDR, LAYOUT, SNAPSHOT, call, not_understood, panes, relay};
use crate::base::host::Host;
use crate::model::StrayRequest;
use crate::sessions::driver::{LabDriver, LabRefusal};
use crate::sessions::layout::SocketLayout;
use crate::sessions::server::START_LIMIT;
use crate::sessions::{Address, SessionTool};
use crate::sys::wait::Deadline;

const FIRST_PANE: &str = "w1:p1";
/// Without this configuration, each server would reach out to the network when it starts.
const NO_UPDATE_CHECKS: &str = "[update]\nversion_check = false\nmanifest_check = false\n";

pub struct HerdrLabs;

impl LabDriver for HerdrLabs {
    fn tool(&self) -> &'static SessionTool {
        &HERDR
    }

    fn layout(&self) -> &'static SocketLayout {
        &LAYOUT
    }

    fn prepare_root(&self, root: &Path) -> io::Result<()> {
        fs::create_dir_all(root.join("herdr"))?;
        fs::write(root.join("herdr/config.toml"), NO_UPDATE_CHECKS)
    }

    fn select_session(&self, command: &mut Command, address: &Address) {
        command.env(LAYOUT.root_variable, &address.root).args(["--session", &address.name]);
    }

    fn routing_variables(
        &self,
        _: &Host,
        address: &Address,
        _: &Path,
    ) -> io::Result<Vec<(&'static str, OsString)>> {
        let socket = LAYOUT.socket(address);
        let result = call(&socket, SNAPSHOT, json!({}), Deadline::after(START_LIMIT))?;
        let id = |key: &str| result["snapshot"]["panes"][0][key].as_str().unwrap_or_default().into();
        // HERDR_ENV is left out, since with it a plain `herdr` would refuse to attach.
        Ok(vec![
            (SOCKET_VARIABLE, socket.into()),
            (NAME_VARIABLE, (&address.name).into()),
            (LAYOUT.root_variable, (&address.root).into()),
            ("HERDR_WORKSPACE_ID", id("workspace_id")),
            ("HERDR_TAB_ID", id("tab_id")),
            ("HERDR_PANE_ID", id("pane_id")),
        ])
    }

    fn start(&self, mut command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()> {
        let socket = LAYOUT.socket(address);
        check_path_length(&socket)?;
        let directory = directory(address);
        fs::create_dir_all(&directory)?;
        // Sessions share config.toml, which is the user's unless `prepare_root` wrote it.
        let shared_config = fs::read_to_string(address.root.join("herdr/config.toml")).unwrap_or_default();
        if shared_config != NO_UPDATE_CHECKS {
            let own_config = directory.join("tripline-config.toml");
            fs::write(&own_config, NO_UPDATE_CHECKS)?;
            command.env("HERDR_CONFIG_PATH", own_config);
        }
        let log = directory.join("tripline-server.log");
        command.arg("server").process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
        let mut server = command.stderr(fs::File::create(&log)?).spawn()?;
        if let Err(cause) = open_first_pane(&mut server, &socket, startup) {
            let _ = server.kill();
            let _ = server.wait();
            let logged = fs::read_to_string(&log).unwrap_or_default();
            return Err(io::Error::other(format!("{cause}\n{logged}").trim_end().to_owned()));
        }
        Ok(())
    }

    fn record_requests(&self, _: &Host, address: &Address, state: &Path) -> io::Result<()> {
        relay::start(&LAYOUT.socket(address), state)
    }

    fn stray_requests(&self, address: &Address, state: &Path) -> io::Result<Vec<StrayRequest>> {
        relay::finish(&LAYOUT.socket(address), state)
    }

    fn typing_request(&self) -> &'static str {
        "pane.send_text"
    }

    fn type_text(&self, _: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()> {
        let params = json!({ "pane_id": FIRST_PANE, "text": text });
        call(&LAYOUT.socket(address), self.typing_request(), params, deadline).map(drop)
    }

    fn pane_text(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<String> {
        self.last_rows(host, address, FIRST_PANE, 1000, deadline)
    }

    fn pane_ids(&self, _: &Host, address: &Address, deadline: Deadline) -> io::Result<Vec<String>> {
        let result = call(&LAYOUT.socket(address), SNAPSHOT, json!({}), deadline)?;
        let mut ids = Vec::new();
        for pane in result["snapshot"]["panes"].as_array().ok_or_else(not_understood)? {
            ids.push(pane["pane_id"].as_str().ok_or_else(not_understood)?.to_owned());
        }
        Ok(ids)
    }

    fn last_rows(
        &self,
        _: &Host,
        address: &Address,
        pane: &str,
        rows: usize,
        deadline: Deadline,
    ) -> io::Result<String> {
        let params = json!({ "pane_id": pane, "source": "recent_unwrapped", "lines": rows });
        let result = call(&LAYOUT.socket(address), "pane.read", params, deadline)?;
        result["read"]["text"].as_str().map(str::to_owned).ok_or_else(not_understood)
    }

    fn ask_to_stop(&self, _: &Host, address: &Address, deadline: Deadline) -> io::Result<()> {
        call(&LAYOUT.socket(address), "server.stop", json!({}), deadline).map(drop)
    }

    fn session_path(&self, address: &Address) -> PathBuf {
        directory(address)
    }

    fn refusal(&self, _: &Host, _: &Address, arguments: &[String]) -> Option<LabRefusal> {
        let HerdrCall { sessions, command, .. } = HerdrCall::read(arguments);
        if !sessions.is_empty() {
            return Some(LabRefusal::SelectsSession("--session".to_owned()));
        }
        for word in &command {
            if let Some(option @ ("--no-session" | "--remote")) = word.split('=').next() {
                return Some(LabRefusal::SelectsSession(option.to_owned()));
            }
        }
        match command[..] {
            ["--help" | "-h" | "--version" | "-V" | "--default-config" | "--skill"] => None,
            ["session", "list", ..] => None,
            ["server" | "session" | "update" | "remote-client-bridge", ..] | ["channel", "set", ..] => {
                let first_two_words = &command[..command.len().min(2)];
                Some(LabRefusal::LifeCycle(first_two_words.join(" ")))
            }
            [first, ..] if !first.starts_with('-') => None,
            _ => Some(LabRefusal::NoCommand),
        }
    }
}

/// If only the side socket's path is too long, herdr answers at first and then exits. So that is checked beforehand.
fn check_path_length(socket: &Path) -> io::Result<()> {
    let side_socket = LAYOUT.side_socket(socket).unwrap_or_default();
    // The extra character leaves room for the zero byte that ends the path.
    if SocketAddrUnix::new(format!("{}.", side_socket.display())).is_err() {
        return Err(io::Error::other("its socket's path is too long; use a shorter name or HOME"));
    }
    Ok(())
}

/// Waits until a new server serves its workspaces, and makes one unless it has restored some.
fn open_first_pane(server: &mut Child, socket: &Path, startup: Option<&Path>) -> io::Result<()> {
    let deadline = Deadline::after(START_LIMIT);
    let restored = deadline.poll(|| match server.try_wait()? {
        Some(status) => Err(io::Error::other(format!("the server ended ({status})"))),
        None => Ok(panes(socket, deadline).ok()),
    })?;
    if restored.is_empty() {
        // An interactive `sh` reads the file that ENV names.
        let env = match startup {
            Some(file) => json!({ "ENV": file.to_string_lossy() }),
            None => json!({}),
        };
        call(socket, CREATE, json!({ "env": env }), deadline)?;
    }
    Ok(())
}

/// The folder that holds a session's sockets and state.
fn directory(address: &Address) -> PathBuf {
    let mut directory = LAYOUT.socket(address);
    directory.pop();
    directory
}
