//! One lab: a named session that tripline started, and so may write to and stop.

use crate::sys::signals;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::driver::{LabRefusal, driver};
use super::{Address, DEFAULT, SessionSnapshot, as_text, path_variable, sandbox, server};
use crate::base::atomic;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::remove::empty_folder;
use crate::base::stored::StoredFormat;
use crate::model::{ComparedSession, SessionComparison, SessionEvent, Tool};

/// Starts every generated name, and so no session of the user's.
const PREFIX: &str = "tl-lab-";
const FORMAT: StoredFormat = StoredFormat {
    noun: "record of a lab",
    version: 1,
    most_mebibytes: 16,
    remedy: "stop the lab's server, and remove this file",
};

pub struct Lab {
    tool: Tool,
    address: Address,
    /// The default session as it was when the lab was provisioned. `None` if it never was.
    guarded: Option<SessionSnapshot>,
}

/// The file that makes a session a lab.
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
    format!("{PREFIX}{label}{}{random:08x}", if label.is_empty() { "" } else { "-" })
}

impl Lab {
    /// The lab of this name, provisioned or not. Without `tool`, the only one that fits.
    pub fn find(host: &Host, tool: Option<Tool>, name: &str) -> Result<Self> {
        check_name(name)?;
        Self::new(host, tool.map_or_else(|| only_tool(host, name), Ok)?, name)
    }

    /// The lab of this name of each tool that has one.
    pub fn find_all(host: &Host, tool: Option<Tool>, name: &str) -> Result<Vec<Self>> {
        check_name(name)?;
        let tools = tool.as_ref().map_or(Tool::VARIANTS, std::slice::from_ref);
        let mut labs = tools.iter().map(|&tool| Self::new(host, tool, name)).collect::<Result<Vec<_>>>()?;
        labs.retain(|lab| lab.guarded.is_some());
        if labs.is_empty() {
            return Err(no_lab(tool, name));
        }
        Ok(labs)
    }

    pub(super) fn new(host: &Host, tool: Tool, name: &str) -> Result<Self> {
        if let Some(LabRecord { address, guarded, .. }) =
            FORMAT.read_if_present(&record_file(host, tool, name)?)?
        {
            return Ok(Self { tool, address, guarded: Some(guarded) });
        }
        let root = driver(tool).layout().root(host).ok_or_else(no_home)?;
        Ok(Self { tool, address: Address::new(&root, name), guarded: None })
    }

    /// Starts a new lab, or a stopped one again.
    pub fn provision(&self, host: &Host) -> Result<()> {
        let Self { tool, address: Address { name, .. }, .. } = self;
        if self.guarded.is_some() {
            if server::is_running(*tool, &self.address) {
                return Err(Error::usage(format!("the {tool} lab `{name}` is already running"))
                    .help(format!("use it, or end it with `tripline lab teardown {name}`")));
            }
            return self.start(host).and_then(|()| signals::check().inspect_err(|_| drop(self.stop(host))));
        }
        if driver(*tool).remains(&self.address).symlink_metadata().is_ok() {
            return Err(Error::usage(format!("a {tool} session `{name}` exists, and is not a lab"))
                .help("take a fresh name from `tripline lab name`"));
        }
        self.claim(host)?;
        self.start(host).and_then(|()| signals::check()).inspect_err(|_| drop(self.remove(host)))
    }

    /// The tool's command for these arguments, which can only reach this lab.
    pub fn command(&self, host: &Host, arguments: &[OsString]) -> Result<Command> {
        if !self.address.name.starts_with(PREFIX) {
            self.provisioned()?;
        }
        let driver = driver(self.tool);
        let mut command = server::program(host, self.tool)?;
        if let Some(refusal) = driver.refusal(host, &self.address, &as_text(arguments)) {
            return Err(self.refused(refusal));
        }
        command.envs(
            host.env.iter().filter(|(name, _)| !driver.layout().is_pane_variable(&name.to_string_lossy())),
        );
        driver.aim(&mut command, &self.address);
        command.args(arguments);
        Ok(command)
    }

    /// Makes each plain call of the tool in any command reach this lab.
    pub fn lead(&self, host: &Host, command: &mut Command) -> Result<()> {
        if !server::is_running(self.tool, &self.address) {
            return Err(self.refused(LabRefusal::Stopped));
        }
        let driver = driver(self.tool);
        for (name, _) in driver.layout().session_variables {
            command.env_remove(name);
        }
        let variables = driver.leading_variables(host, &self.address, &self.scratch(host)?);
        command.envs(
            variables.context(|| format!("cannot reach the {} lab `{}`", self.tool, self.address.name))?,
        );
        Ok(())
    }

    pub fn stop(&self, host: &Host) -> Result<()> {
        self.provisioned()?;
        server::stop(host, self.tool, &self.address)
    }

    /// Stops and deletes the lab. Returns what became of the default session meanwhile, if it changed.
    pub fn teardown(&self, host: &Host) -> Result<Option<SessionComparison>> {
        let before = self.provisioned()?;
        self.remove(host)?;
        Ok(before.compare(&before.again(host)).into_iter().find(SessionComparison::is_changed))
    }

    pub(super) fn start(&self, host: &Host) -> Result<()> {
        server::start(host, self.tool, &self.address, None)
    }

    /// Records the lab as tripline's, with the present state of the default session.
    pub(super) fn claim(&self, host: &Host) -> Result<()> {
        let guarded = SessionSnapshot::of_tools(host, &[driver(self.tool).tool()])
            .without(&driver(self.tool).layout().socket(&self.address));
        for ComparedSession { label, event, .. } in
            guarded.compare(&guarded).into_iter().flat_map(|comparison| comparison.sessions)
        {
            if let SessionEvent::Unreadable(cause) = event {
                return Err(Error::new(
                    ErrorClass::Tripped,
                    format!("{}: {label} could not be read: {cause}", self.tool),
                )
                .help("teardown could not show that it is unchanged; resume or stop its server first"));
            }
        }
        let record = LabRecord { version: FORMAT.version, address: self.address.clone(), guarded };
        write(&record_file(host, self.tool, &self.address.name)?, &record)
    }

    fn remove(&self, host: &Host) -> Result<()> {
        server::stop(host, self.tool, &self.address)?;
        self.empty_scratch(host)?;
        for path in
            [driver(self.tool).remains(&self.address), record_file(host, self.tool, &self.address.name)?]
        {
            match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                removed => removed.context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(())
    }

    /// The folder itself stays: without it, a program that outlives the lab would fall back to the live sessions.
    fn empty_scratch(&self, host: &Host) -> Result<()> {
        let (scratch, layout) = (self.scratch(host)?, driver(self.tool).layout());
        if !scratch.exists() {
            return Ok(());
        }
        for address in layout.sessions_under(&scratch).iter().filter(|it| !layout.socket(it).is_symlink()) {
            server::stop(host, self.tool, address)?;
        }
        empty_folder(&scratch, |_| false).context(|| format!("cannot empty {}", scratch.display()))
    }

    fn provisioned(&self) -> Result<&SessionSnapshot> {
        self.guarded.as_ref().ok_or_else(|| no_lab(Some(self.tool), &self.address.name))
    }

    fn scratch(&self, host: &Host) -> Result<PathBuf> {
        Ok(record_file(host, self.tool, &self.address.name)?.with_extension(""))
    }

    fn refused(&self, refusal: LabRefusal) -> Error {
        let Self { tool, address: Address { name, .. }, .. } = self;
        match refusal {
            LabRefusal::OwnSession(option) => Error::usage(format!(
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

fn check_name(name: &str) -> Result<()> {
    // On a file system that ignores case, `Default` is the default session too.
    let problem = if name.eq_ignore_ascii_case(DEFAULT) {
        "refused the name `default`: that is the live session, never a lab".to_owned()
    } else if !(1..=64).contains(&name.len()) || name.starts_with('-') || !name.chars().all(is_name_letter) {
        format!("{name:?} is no lab name: use 1 to 64 letters, digits, `_` and, but not first, `-`")
    } else {
        return Ok(());
    };
    Err(Error::usage(problem)
        .help("take a name from `tripline lab name`, or `$TRIPLINE_LAB` in a family with `labs`"))
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '-' || letter == '_'
}

/// The tool that has this lab, else the family's, else the one that is installed.
fn only_tool(host: &Host, name: &str) -> Result<Tool> {
    let family = host.var(super::labs::TOOLS_VARIABLE).unwrap_or_default().to_string_lossy();
    let clues: [&dyn Fn(Tool) -> bool; 3] = [
        &|tool| record_file(host, tool, name).is_ok_and(|file| file.exists()),
        &|tool| family.split(' ').any(|word| word == tool.name()),
        &|tool| host.which(tool.name()).is_some(),
    ];
    let choices = |tools: &[Tool], before: &str| {
        tools.iter().map(|tool| format!("`{before}{tool}`")).collect::<Vec<_>>().join(" or ")
    };
    for clue in clues {
        match Tool::VARIANTS.iter().copied().filter(|&tool| clue(tool)).collect::<Vec<_>>()[..] {
            [] => {}
            [tool] => return Ok(tool),
            ref tools => {
                return Err(Error::usage(format!("the lab `{name}` could be of more than one tool"))
                    .help(format!("put {} before the lab's name", choices(tools, "--tool "))));
            }
        }
    }
    Err(Error::setup(format!("a lab needs {} on PATH", choices(Tool::VARIANTS, ""))))
}

fn record_file(host: &Host, tool: Tool, name: &str) -> Result<PathBuf> {
    Ok(state_directory(host)?.join(tool.name()).join(format!("{name}.json")))
}

pub(super) fn state_directory(host: &Host) -> Result<PathBuf> {
    if let Some(sandbox) = sandbox(host) {
        return Ok(sandbox.join("labs"));
    }
    let state = path_variable(host, "XDG_STATE_HOME").or_else(|| Some(host.home()?.join(".local/state")));
    Ok(state.ok_or_else(no_home)?.join("tripline/labs"))
}

fn no_lab(tool: Option<Tool>, name: &str) -> Error {
    Error::usage(format!(
        "there is no {}lab `{name}`",
        tool.map(|tool| format!("{tool} ")).unwrap_or_default()
    ))
    .help("tripline only touches sessions that `tripline lab provision` started")
}

fn no_home() -> Error {
    Error::setup("a lab needs a home directory").help("set HOME")
}

pub(super) fn write(file: &Path, record: &impl Serialize) -> Result<()> {
    let write = || atomic::create(file, &serde_json::to_vec(record)?);
    write().context(|| format!("cannot write {}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sessions::tests::host;

    #[test]
    fn a_record_from_a_newer_tripline_is_refused() {
        let sandbox = tempfile::tempdir().unwrap();
        let host = host(&[("TRIPLINE_SANDBOX", sandbox.path().to_str().unwrap())]);
        write(&record_file(&host, Tool::Tmux, "a").unwrap(), &serde_json::json!({ "version": 2 })).unwrap();

        let refusal = Lab::find(&host, None, "a").err().unwrap();

        assert!(refusal.message().contains("version 2, newer"), "{}", refusal.message());
    }
}
