//! Starts and stops the server of a lab or a stand-in, and builds the commands that run a tool.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::Address;
use super::driver::driver;
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::model::Tool;
use crate::model::variables::{DIRECTORIES, FIXED, is_kept};
use crate::sys::process::has_ended;
use crate::sys::socket;
use crate::sys::wait::Deadline;

/// How long a server may take to start. The limit is generous, as many tests may start their servers at once.
pub const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Starts a server with one pane, whose shell reads `startup`.
pub fn start(host: &Host, tool: Tool, address: &Address, startup: Option<&Path>) -> Result<()> {
    tracing::debug!(%tool, "starting a session's server");
    let mut command = scrubbed(host, tool)?;
    driver(tool).select_session(&mut command, address);
    driver(tool)
        .start(command, address, startup)
        .context(|| format!("cannot start the {tool} session `{}`", address.name))
}

/// Stops a server if it runs, by force if it hangs, and waits until it is gone.
pub fn stop(host: &Host, tool: Tool, address: &Address) -> Result<()> {
    stop_and_wait(host, tool, address)
        .context(|| format!("cannot stop the {tool} session `{}`", address.name))
}

fn stop_and_wait(host: &Host, tool: Tool, address: &Address) -> io::Result<()> {
    let deadline = Deadline::after(STOP_LIMIT);
    let socket = driver(tool).layout().socket(address);
    let Some(stream) = socket::connect(&socket, deadline)? else { return Ok(()) };
    let pid = Pid::from_raw(socket::peer_pid(&stream)?);
    drop(stream);
    // A server may exit before it has answered, so only its absence counts.
    let _ = driver(tool).ask_to_stop(host, address, deadline);
    let Some(pid) = pid else {
        // The server is outside this PID namespace, so only its socket can show that it has gone.
        return deadline.poll(|| Ok(socket::connect(&socket, deadline)?.is_none().then_some(())));
    };
    if deadline.wait_until(|| has_ended(pid)).is_ok() {
        return Ok(());
    }
    tracing::debug!(%tool, ?pid, "a session's server did not stop when asked, and is killed");
    let _ = rustix::process::kill_process(pid, Signal::KILL);
    Deadline::after(STOP_LIMIT).wait_until(|| has_ended(pid))
}

/// Whether the session's server runs. One that hangs, or cannot be asked, counts as running.
pub fn is_running(tool: Tool, address: &Address) -> bool {
    let socket = driver(tool).layout().socket(address);
    !matches!(socket::connect(&socket, Deadline::after(STOP_LIMIT)), Ok(None))
}

/// A command that runs the tool with only the basic variables, since a server hands its environment to every pane.
pub fn scrubbed(host: &Host, tool: Tool) -> Result<Command> {
    let mut command = program(host, tool)?;
    for (name, value) in &host.env {
        let is_ours = name == "TRIPLINE" || name == "TRIPLINE_SANDBOX";
        let is_directory = DIRECTORIES.iter().any(|(directory, _)| name == *directory);
        if is_kept(name) || is_directory || is_ours {
            command.env(name, value);
        }
    }
    command.envs(FIXED.iter().copied());
    command.current_dir(host.home().filter(|home| home.is_dir()).unwrap_or(Path::new("/")));
    Ok(command)
}

/// A command that runs the tool with an empty environment.
pub fn program(host: &Host, tool: Tool) -> Result<Command> {
    let path = host.which(tool.name()).ok_or_else(|| {
        Error::setup(format!("{tool} is not on PATH"))
            .help(format!("install {tool}; a family with `requires = [\"{tool}\"]` skips without it"))
    })?;
    let mut command = Command::new(path);
    command.env_clear();
    Ok(command)
}
