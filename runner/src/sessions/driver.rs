//! What a tool needs in order to have labs: everything that writes to one of its sessions.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::layout::SocketLayout;
use super::{Address, SessionTool, herdr, tmux};
use crate::base::host::Host;
use crate::model::{StrayRequest, Tool};
use crate::sys::wait::Deadline;

pub trait LabDriver: Sync {
    fn tool(&self) -> &'static SessionTool;
    fn layout(&self) -> &'static SocketLayout;

    /// Sets up a sandbox's empty root, for every server that will be started under it.
    fn furnish(&self, _root: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Makes a command that runs the tool reach this session, whatever follows.
    fn aim(&self, command: &mut Command, address: &Address);
    /// The variables with which a plain call reaches this running session, as from its first pane. It may make
    /// the folder `scratch`.
    fn leading_variables(
        &self,
        host: &Host,
        address: &Address,
        scratch: &Path,
    ) -> io::Result<Vec<(&'static str, OsString)>>;
    /// Starts a server from an aimed command, and returns once it has a pane, whose shell reads `startup`.
    fn start(&self, command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()>;
    /// Begins to record what a running stand-in is asked. Its files go to `state`, which holds its `startup` too.
    fn record_requests(&self, host: &Host, address: &Address, state: &Path) -> io::Result<()>;
    /// Ends the record, and gives the requests that were no query.
    fn stray_requests(&self, address: &Address, state: &Path) -> io::Result<Vec<StrayRequest>>;
    /// The name of the request that [`Self::type_text`] makes.
    fn typing_request(&self) -> &'static str;
    /// Sends characters to the only pane, behind any input that it was sent before.
    fn type_text(&self, host: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()>;
    /// The text of the only pane, with its history, and with wrapped lines joined.
    fn pane_text(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<String>;
    fn ask_to_stop(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<()>;
    /// The file or directory that holds what is left of a stopped session.
    fn remains(&self, address: &Address) -> PathBuf;
    /// Why `tripline lab run` must not pass on these arguments.
    fn refusal(&self, host: &Host, address: &Address, arguments: &[String]) -> Option<LabRefusal>;
}

pub fn driver(tool: Tool) -> &'static dyn LabDriver {
    match tool {
        Tool::Herdr => &herdr::HerdrLabs,
        Tool::Tmux => &tmux::TmuxLabs,
    }
}

/// A way in which a call would get out of its lab, or start or end it.
#[derive(Debug, PartialEq, Eq)]
pub enum LabRefusal {
    /// This option picks a session.
    OwnSession(String),
    /// This command starts or ends a server or a session.
    LifeCycle(String),
    /// Without a command first, the tool starts a server.
    NoCommand,
    /// The tool would start the stopped server, with the caller's environment.
    Stopped,
}
