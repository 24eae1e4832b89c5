//! Starting and stopping the server of a lab or a stand-in.

use std::ffi::OsStr;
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

/// Generous, as many tests may start their servers at once.
pub const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Starts a server with one pane, whose shell reads `startup`.
pub fn start(host: &Host, tool: Tool, address: &Address, startup: Option<&Path>) -> Result<()> {
    let mut command = scrubbed(host, tool)?;
    driver(tool).aim(&mut command, address);
    driver(tool)
        .start(command, address, startup)
        .context(|| format!("cannot start the {tool} session `{}`", address.name))
}

/// Stops a server if it runs, by force if it hangs, and waits until it is gone.
pub fn stop(host: &Host, tool: Tool, address: &Address) -> Result<()> {
    let stop = || {
        let deadline = Deadline::after(STOP_LIMIT);
        let socket = driver(tool).layout().socket(address);
        let Some(stream) = socket::connect(&socket, deadline)? else { return Ok(()) };
        let pid = Pid::from_raw(socket::peer_pid(&stream)?);
        drop(stream);
        // A server may go before it has answered, so only its absence counts.
        let _ = driver(tool).ask_to_stop(host, address, deadline);
        let Some(pid) = pid else {
            return deadline.poll(|| Ok(socket::connect(&socket, deadline)?.is_none().then_some(())));
        };
        let gone = |deadline: Deadline| deadline.poll(|| Ok(has_ended(pid).then_some(())));
        gone(deadline).or_else(|_| {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
            gone(Deadline::after(STOP_LIMIT))
        })
    };
    stop().context(|| format!("cannot stop the {tool} session `{}`", address.name))
}

pub fn is_running(tool: Tool, address: &Address) -> bool {
    !matches!(socket::connect(&driver(tool).layout().socket(address), Deadline::after(STOP_LIMIT)), Ok(None))
}

/// The tool, with none of the caller's own variables: a server hands its environment to every later pane.
pub fn scrubbed(host: &Host, tool: Tool) -> Result<Command> {
    let is_ours = |name: &OsStr| name == "TRIPLINE" || name == "TRIPLINE_SANDBOX";
    let is_directory = |name: &OsStr| DIRECTORIES.iter().any(|(directory, _)| name == *directory);
    let mut command = program(host, tool)?;
    command.envs(host.env.iter().filter(|(name, _)| is_kept(name) || is_directory(name) || is_ours(name)));
    command.envs(FIXED.iter().copied());
    command.current_dir(host.home().filter(|home| home.is_dir()).unwrap_or(Path::new("/")));
    Ok(command)
}

/// The tool, with an empty environment.
pub fn program(host: &Host, tool: Tool) -> Result<Command> {
    let path = host.which(tool.name()).ok_or_else(|| {
        Error::setup(format!("{tool} is not on PATH"))
            .help(format!("install {tool}; a family with `requires = [\"{tool}\"]` skips without it"))
    })?;
    let mut command = Command::new(path);
    command.env_clear();
    Ok(command)
}
