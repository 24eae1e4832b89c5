//! What a tool must implement to have labs and stand-ins. Everything that writes to a session is here.
//!
//! The methods take an [`Address`], and callers pass only that of a lab or a stand-in. `server`, `lab` and `stand_in`
//! hold the steps that all tools share, and call a [`LabDriver`] for the rest.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::layout::SocketLayout;
use super::{Address, SessionTool, herdr, tmux};
use crate::base::host::Host;
use crate::model::{StrayRequest, Tool};
use crate::sys::wait::Deadline;

/// Starts, queries and stops the sessions of one tool.
pub trait LabDriver: Sync {
    fn tool(&self) -> &'static SessionTool;

    fn layout(&self) -> &'static SocketLayout;

    /// Writes into a sandbox's empty root what every server under that root needs.
    fn prepare_root(&self, _root: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Adds the options and variables that make a command of the tool reach this session.
    fn select_session(&self, command: &mut Command, address: &Address);

    /// The variables with which a call without options reaches this running session, as if made from its first pane.
    /// The driver may create the folder `scratch`, and keep files there that the variables point to.
    fn routing_variables(
        &self,
        host: &Host,
        address: &Address,
        scratch: &Path,
    ) -> io::Result<Vec<(&'static str, OsString)>>;

    /// Starts a server, and returns once it has a pane, whose shell reads the file `startup`. The command has been
    /// through [`Self::select_session`].
    fn start(&self, command: Command, address: &Address, startup: Option<&Path>) -> io::Result<()>;

    /// Begins to record the requests to a running stand-in, in the folder `state`. Its `startup` must lie there too.
    fn record_requests(&self, host: &Host, address: &Address, state: &Path) -> io::Result<()>;

    /// Ends the recording, and returns the requests that did more than read.
    fn stray_requests(&self, address: &Address, state: &Path) -> io::Result<Vec<StrayRequest>>;

    /// The name of the request that [`Self::type_text`] makes.
    fn typing_request(&self) -> &'static str;

    /// Sends characters to the only pane. They arrive after any input that the pane was sent before.
    fn type_text(&self, host: &Host, address: &Address, text: &str, deadline: Deadline) -> io::Result<()>;

    /// The text of the only pane, with its history, and with wrapped lines joined.
    fn pane_text(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<String>;

    /// The ids of all panes.
    fn pane_ids(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<Vec<String>>;

    /// About this many rows from the end of a pane and its history, with wrapped lines joined.
    fn last_rows(
        &self,
        host: &Host,
        address: &Address,
        pane: &str,
        rows: usize,
        deadline: Deadline,
    ) -> io::Result<String>;

    /// Asks the server to stop, and does not wait until it has.
    fn ask_to_stop(&self, host: &Host, address: &Address, deadline: Deadline) -> io::Result<()>;

    /// The file or directory that a session has on disk, which stays when it stops.
    fn session_path(&self, address: &Address) -> PathBuf;

    /// Why `tripline lab run` must not pass on these arguments, or `None` if it may.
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
    SelectsSession(String),
    /// This command starts or ends a server or a session.
    LifeCycle(String),
    /// Without a command first, the tool starts a server.
    NoCommand,
    /// The tool would start the stopped server, with the caller's environment.
    Stopped,
}
