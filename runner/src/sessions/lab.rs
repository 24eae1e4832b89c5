//! One lab: a named session that tripline started, and so may write to and stop.
//!
//! A session is a lab only if it has a [`LabRecord`], a file in tripline's state directory. That is what keeps
//! `tripline lab stop` and `teardown` away from the user's own sessions. The record also holds a snapshot of the live
//! sessions, so that `teardown` can tell whether they changed while the lab existed.
//!
//! The `tripline lab` commands call [`Lab`] directly, and `labs` uses it for the lab of a test.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::driver::{LabRefusal, driver};
use super::{Address, DEFAULT, SessionSnapshot, lossy_strings, path_variable, sandbox, server};
use crate::base::atomic;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::remove::empty_folder;
use crate::base::stored::StoredFormat;
use crate::model::{SessionComparison, SessionEvent, Tool};
use crate::sys::signals;

/// Every generated name starts with this, and so cannot be that of a session of the user's.
pub(super) const PREFIX: &str = "tl-lab-";
const FORMAT: StoredFormat = StoredFormat {
    noun: "record of a lab",
    version: 1,
    max_mebibytes: 16,
    remedy: "stop the lab's server, and remove this file",
};

/// A lab, or the place where one of this name would be provisioned.
pub struct Lab {
    tool: Tool,
    address: Address,
    /// The live sessions as they were when the lab was provisioned. `None` if it never was.
    guarded: Option<SessionSnapshot>,
}

/// The file that makes a session a lab. The names of its fields are a stored format.
#[derive(Serialize, Deserialize)]
struct LabRecord {
    version: u64,
    address: Address,
    guarded: SessionSnapshot,
}

/// A fresh name, short enough for a socket's path.
pub fn new_name(label: &str) -> String {
    let label: String = label.chars().filter(|&letter| is_name_letter(letter)).take(12).collect();
    let random = fastrand::u32(..);
    let label = label.trim_matches('-');
    if label.is_empty() { format!("{PREFIX}{random:08x}") } else { format!("{PREFIX}{label}-{random:08x}") }
}

impl Lab {
    /// The lab of this name, provisioned or not. Without `tool`, only one tool must fit.
    pub fn find(host: &Host, tool: Option<Tool>, name: &str) -> Result<Self> {
        check_name(name)?;
        let tool = match tool {
            Some(tool) => tool,
            None => infer_tool(host, name)?,
        };
        Self::new(host, tool, name)
    }

    /// The provisioned labs of this name, of one tool or of all. It is an error if there is none.
    pub fn find_all(host: &Host, tool: Option<Tool>, name: &str) -> Result<Vec<Self>> {
        check_name(name)?;
        let tools = if tool.is_some() { tool.as_slice() } else { Tool::VARIANTS };
        let mut labs = Vec::new();
        for &tool in tools {
            let lab = Self::new(host, tool, name)?;
            if lab.guarded.is_some() {
                labs.push(lab);
            }
        }
        if labs.is_empty() {
            return Err(no_lab(tool, name));
        }
        Ok(labs)
    }

    /// Reads the lab's record. Without one, the lab lies under the root that the caller's environment leads to.
    pub(super) fn new(host: &Host, tool: Tool, name: &str) -> Result<Self> {
        let record: Option<LabRecord> = FORMAT.read_if_present(&record_file(host, tool, name)?)?;
        if let Some(record) = record {
            return Ok(Self { tool, address: record.address, guarded: Some(record.guarded) });
        }
        let root = driver(tool).layout().root(host).ok_or_else(no_home)?;
        Ok(Self { tool, address: Address::new(&root, name), guarded: None })
    }

    /// Starts a new lab, or a stopped one again.
    pub fn provision(&self, host: &Host) -> Result<()> {
        if self.guarded.is_some() { self.restart(host) } else { self.create(host) }
    }

    fn restart(&self, host: &Host) -> Result<()> {
        let Self { tool, address: Address { name, .. }, .. } = self;
        if server::is_running(*tool, &self.address) {
            return Err(Error::usage(format!("the {tool} lab `{name}` is already running"))
                .help(format!("use it, or end it with `tripline lab teardown {name}`")));
        }
        self.start(host)?;
        // An interrupted command leaves the lab stopped, as it found it.
        if let Err(interrupted) = signals::check() {
            let _ = self.stop(host);
            return Err(interrupted);
        }
        Ok(())
    }

    fn create(&self, host: &Host) -> Result<()> {
        let Self { tool, address: Address { name, .. }, .. } = self;
        if driver(*tool).session_path(&self.address).symlink_metadata().is_ok() {
            return Err(Error::usage(format!("a {tool} session `{name}` exists, and is not a lab"))
                .help("take a fresh name from `tripline lab name`"));
        }
        self.write_record(host)?;
        let started = self.start(host).and_then(|()| signals::check());
        // A command that failed or was interrupted leaves no lab.
        if started.is_err() {
            let _ = self.remove(host);
        }
        started
    }

    /// The tool's command for these arguments, which can only reach this lab.
    pub fn command(&self, host: &Host, arguments: &[OsString]) -> Result<Command> {
        if !self.address.name.starts_with(PREFIX) {
            // Such a name could be that of a session of the user's, so the lab must have a record.
            self.provisioned()?;
        }
        let driver = driver(self.tool);
        let mut command = server::program(host, self.tool)?;
        if let Some(refusal) = driver.refusal(host, &self.address, &lossy_strings(arguments)) {
            return Err(self.refused(refusal));
        }
        for (name, value) in &host.env {
            if !driver.layout().is_pane_variable(&name.to_string_lossy()) {
                command.env(name, value);
            }
        }
        driver.select_session(&mut command, &self.address);
        command.args(arguments);
        Ok(command)
    }

    /// Sets the variables of any command so that its calls of the tool reach this lab, unless they name a session.
    pub fn lead(&self, host: &Host, command: &mut Command) -> Result<()> {
        if !server::is_running(self.tool, &self.address) {
            return Err(self.refused(LabRefusal::Stopped));
        }
        let driver = driver(self.tool);
        for (name, _) in driver.layout().session_variables {
            command.env_remove(name);
        }
        let variables = driver
            .routing_variables(host, &self.address, &self.scratch(host)?)
            .context(|| format!("cannot reach the {} lab `{}`", self.tool, self.address.name))?;
        command.envs(variables);
        Ok(())
    }

    /// Stops the server. The lab stays provisioned, and can be started again.
    pub fn stop(&self, host: &Host) -> Result<()> {
        self.provisioned()?;
        server::stop(host, self.tool, &self.address)
    }

    /// Stops and deletes the lab. Returns what became of the default session meanwhile, if it changed.
    pub fn teardown(&self, host: &Host) -> Result<Option<SessionComparison>> {
        let before = self.provisioned()?;
        self.remove(host)?;
        let after = before.probe_again(host);
        Ok(before.compare(&after).into_iter().find(SessionComparison::is_changed))
    }

    pub(super) fn start(&self, host: &Host) -> Result<()> {
        server::start(host, self.tool, &self.address, None)
    }

    /// Records the session as a lab, with the present state of the live sessions. Those must be readable.
    pub(super) fn write_record(&self, host: &Host) -> Result<()> {
        let driver = driver(self.tool);
        let own_socket = driver.layout().socket(&self.address);
        let guarded = SessionSnapshot::of_tools(host, &[driver.tool()]).without(&own_socket);
        // Comparing a snapshot with itself brings out the sessions that could not be read.
        for comparison in guarded.compare(&guarded) {
            for session in comparison.sessions {
                if let SessionEvent::Unreadable(cause) = session.event {
                    let summary = format!("{}: {} could not be read: {cause}", self.tool, session.label);
                    return Err(Error::new(ErrorClass::Tripped, summary).help(
                        "teardown could not show that it is unchanged; resume or stop its server first",
                    ));
                }
            }
        }
        let record = LabRecord { version: FORMAT.version, address: self.address.clone(), guarded };
        create_json(&record_file(host, self.tool, &self.address.name)?, &record)
    }

    fn remove(&self, host: &Host) -> Result<()> {
        server::stop(host, self.tool, &self.address)?;
        self.empty_scratch(host)?;
        let record = record_file(host, self.tool, &self.address.name)?;
        remove_if_present(&driver(self.tool).session_path(&self.address))?;
        remove_if_present(&record)
    }

    /// Stops the servers that programs started under the scratch folder, and empties it. The folder itself stays:
    /// without it, a program that outlives the lab would fall back to the live sessions.
    fn empty_scratch(&self, host: &Host) -> Result<()> {
        let scratch = self.scratch(host)?;
        if !scratch.exists() {
            return Ok(());
        }
        let layout = driver(self.tool).layout();
        for address in layout.sessions_under(&scratch) {
            // A link leads to a server somewhere else, such as the lab's own.
            if !layout.socket(&address).is_symlink() {
                server::stop(host, self.tool, &address)?;
            }
        }
        empty_folder(&scratch, |_| false).context(|| format!("cannot empty {}", scratch.display()))
    }

    /// The snapshot in the lab's record, or an error if the lab has no record.
    fn provisioned(&self) -> Result<&SessionSnapshot> {
        self.guarded.as_ref().ok_or_else(|| no_lab(Some(self.tool), &self.address.name))
    }

    /// The folder beside the record that [`Self::lead`] may hand out as the tool's root.
    fn scratch(&self, host: &Host) -> Result<PathBuf> {
        Ok(record_file(host, self.tool, &self.address.name)?.with_extension(""))
    }

    fn refused(&self, refusal: LabRefusal) -> Error {
        let Self { tool, address: Address { name, .. }, .. } = self;
        match refusal {
            LabRefusal::SelectsSession(option) => Error::usage(format!(
                "refused `{option}`: it would lead the call out of the lab `{name}`"
            ))
            .help("leave it out; if it is meant for a program in a pane, put it after `--` or in quotes"),
            LabRefusal::LifeCycle(command) => {
                Error::usage(format!("refused `{tool} {command}`: it acts on a whole server or session"))
                    .help("use `tripline lab provision`, `stop` or `teardown`")
            }
            LabRefusal::NoCommand => {
                Error::usage(format!("refused: without a command, {tool} starts a session"))
                    .help(format!("put a {tool} command right after the lab's name"))
            }
            LabRefusal::Stopped => Error::setup(format!("the {tool} lab `{name}` is not running"))
                .help(format!("start it with `tripline lab provision --tool {tool} {name}`")),
        }
    }
}

fn remove_if_present(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.context(|| format!("cannot remove {}", path.display())),
    }
}

fn check_name(name: &str) -> Result<()> {
    let help = "take a name from `tripline lab name`, or `$TRIPLINE_LAB` in a family with `labs`";
    // On a file system that ignores case, `Default` is the default session too.
    if name.eq_ignore_ascii_case(DEFAULT) {
        return Err(
            Error::usage("refused the name `default`: that is the live session, never a lab").help(help)
        );
    }
    if !(1..=64).contains(&name.len()) || name.starts_with('-') || !name.chars().all(is_name_letter) {
        let problem =
            format!("{name:?} is no lab name: use 1 to 64 letters, digits, `_` and, but not first, `-`");
        return Err(Error::usage(problem).help(help));
    }
    Ok(())
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '-' || letter == '_'
}

/// The tool that has a lab of this name, else the one in the family's `labs`, else the one that is installed.
fn infer_tool(host: &Host, name: &str) -> Result<Tool> {
    let mut tools = tools_where(|tool| record_file(host, tool, name).is_ok_and(|file| file.exists()));
    if tools.is_empty() {
        let of_family = host.var(super::labs::TOOLS_VARIABLE).unwrap_or_default().to_string_lossy();
        tools = tools_where(|tool| of_family.split(' ').any(|word| word == tool.name()));
    }
    if tools.is_empty() {
        tools = tools_where(|tool| host.which(tool.name()).is_some());
    }
    match tools[..] {
        [] => Err(Error::setup(format!("a lab needs {} on PATH", alternatives(Tool::VARIANTS, "")))),
        [tool] => Ok(tool),
        _ => Err(Error::usage(format!("the lab `{name}` could be of more than one tool"))
            .help(format!("put {} before the lab's name", alternatives(&tools, "--tool ")))),
    }
}

fn tools_where(condition: impl Fn(Tool) -> bool) -> Vec<Tool> {
    Tool::VARIANTS.iter().copied().filter(|&tool| condition(tool)).collect()
}

/// The tools' names for a message, each with `prefix` before it, and joined by "or".
fn alternatives(tools: &[Tool], prefix: &str) -> String {
    let quoted: Vec<String> = tools.iter().map(|tool| format!("`{prefix}{tool}`")).collect();
    quoted.join(" or ")
}

fn record_file(host: &Host, tool: Tool, name: &str) -> Result<PathBuf> {
    Ok(state_directory(host)?.join(tool.name()).join(format!("{name}.json")))
}

/// Where the records of labs lie. Inside a test that is the sandbox, so that they go away with it.
pub(super) fn state_directory(host: &Host) -> Result<PathBuf> {
    if let Some(sandbox) = sandbox(host) {
        return Ok(sandbox.join("labs"));
    }
    let state = match path_variable(host, "XDG_STATE_HOME") {
        Some(named) => named,
        None => host.home().ok_or_else(no_home)?.join(".local/state"),
    };
    Ok(state.join("tripline/labs"))
}

fn no_lab(tool: Option<Tool>, name: &str) -> Error {
    let summary = match tool {
        Some(tool) => format!("there is no {tool} lab `{name}`"),
        None => format!("there is no lab `{name}`"),
    };
    Error::usage(summary).help("tripline only touches sessions that `tripline lab provision` started")
}

fn no_home() -> Error {
    Error::setup("a lab needs a home directory").help("set HOME")
}

/// Writes a new file of JSON. It fails if the file exists, so that two commands cannot both provision one lab.
pub(super) fn create_json(file: &Path, record: &impl Serialize) -> Result<()> {
    let writing = || format!("cannot write {}", file.display());
    let json = serde_json::to_vec(record).context(writing)?;
    atomic::create(file, &json).context(writing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sessions::tests::host;

    #[test]
    fn a_record_from_a_newer_tripline_is_refused() {
        let sandbox = tempfile::tempdir().unwrap();
        let host = host(&[("TRIPLINE_SANDBOX", sandbox.path().to_str().unwrap())]);
        create_json(&record_file(&host, Tool::Tmux, "a").unwrap(), &serde_json::json!({ "version": 2 }))
            .unwrap();

        let refusal = Lab::find(&host, None, "a").err().unwrap();

        assert!(refusal.message().contains("version 2, newer"), "{}", refusal.message());
    }
}
