//! The `default` session inside a sandbox, or a named one: a real server that takes the place of the developer's.
//!
//! A test should only use its lab. A call that lands here would have reached the live session outside tripline, and so
//! is a violation unless it only reads. [`StandIn::check`] has three signs of such a call: the driver's record of
//! requests, a change of the server or its panes, and new text in its one pane.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::driver::driver;
use super::server::START_LIMIT;
use super::snapshot::Reading;
use super::{Address, server};
use crate::base::error::{Context, Result};
use crate::base::host::Host;
use crate::model::{SessionEvent, StrayRequest, Tool, UncheckedSubject, Violation};
use crate::sys::wait::Deadline;

/// The script that the pane's shell reads last. It saves the pane's variables and sets the prompt, so that prompt shows
/// that the shell is idle. The prompt counts commands, so that one which clears the screen still leaves a trace.
const STARTUP: &str = "env > \"$ENV.env\"\nprompts=0\nPS1='idle $((prompts += 1))> '\n";
const FIRST_PROMPT: &str = "idle 1>";
/// Tripline types this after the test. Once the pane has echoed it, the pane has echoed all that the test sent.
const END_MARK: &str = "#end";
/// The variables that any terminal sets, besides the tool's own.
const TERMINAL_VARIABLES: &[&str] = &["TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"];
/// How many violations the requests to one stand-in can give.
const MAX_REPORTED_REQUESTS: usize = 5;
const CHECK_LIMIT: Duration = Duration::from_secs(10);

/// A stand-in as it was before the test.
#[derive(Serialize, Deserialize)]
pub struct StandIn {
    tool: Tool,
    address: Address,
    /// The folder with its files.
    state: PathBuf,
    reading: Reading,
    /// The text of the idle pane.
    text: String,
    /// The variables that the tool set in the pane.
    pub pane_variables: Vec<(String, String)>,
}

impl StandIn {
    /// Starts the server, with its files in `state`, and waits until its pane is idle.
    pub fn start(host: &Host, tool: Tool, address: Address, state: &Path) -> Result<Self> {
        let startup = state.join(format!("{tool}-pane"));
        fs::create_dir_all(state)
            .and_then(|()| fs::write(&startup, STARTUP))
            .context(|| format!("cannot write {}", startup.display()))?;
        server::start(host, tool, &address, Some(&startup))?;
        driver(tool)
            .record_requests(host, &address, state)
            .context(|| format!("cannot record the requests to the stand-in {tool} session"))?;
        Self::read_when_idle(host, tool, address, state, &startup.with_extension("env"))
            .context(|| format!("the pane of the stand-in {tool} session did not become idle"))
    }

    /// Waits for the first prompt, and reads the state of the stand-in. [`STARTUP`] has written `env_file` by then.
    fn read_when_idle(
        host: &Host,
        tool: Tool,
        address: Address,
        state: &Path,
        env_file: &Path,
    ) -> io::Result<Self> {
        let driver = driver(tool);
        let deadline = Deadline::after(START_LIMIT);
        let text = deadline.poll(|| {
            let text = without_padding(&driver.pane_text(host, &address, deadline)?);
            Ok(text.ends_with(FIRST_PROMPT).then_some(text))
        })?;
        let reading = match Reading::take(host, driver.tool(), &driver.layout().socket(&address), deadline) {
            Reading::Unreadable(cause) => return Err(io::Error::other(cause)),
            Reading::Absent => return Err(io::Error::other("the server has ended")),
            running => running,
        };
        let mut pane_variables = Vec::new();
        for line in String::from_utf8_lossy(&fs::read(env_file)?).lines() {
            let Some((name, value)) = line.split_once('=') else { continue };
            if driver.layout().is_pane_variable(name) || TERMINAL_VARIABLES.contains(&name) {
                pane_variables.push((name.to_owned(), value.to_owned()));
            }
        }
        Ok(Self { tool, address, state: state.to_owned(), reading, text, pane_variables })
    }

    /// What the test asked of the stand-in, or else did to it. This types into the pane, so it works only once.
    pub fn check(&self, host: &Host) -> Vec<Violation> {
        let tool = self.tool;
        let mut change = self.changed_server_or_panes(host);
        let mut has_typed_mark = false;
        if change.is_none() {
            match self.typed_text(host) {
                Ok(typed) => {
                    change = typed;
                    has_typed_mark = true;
                }
                Err(cause) => change = Some(SessionEvent::Unreadable(cause.to_string())),
            }
        }
        let requests = self.requests_of_test(has_typed_mark);
        tracing::debug!(
            %tool,
            requests = ?requests.as_ref().ok().map(Vec::len),
            is_changed = change.is_some(),
            "checked a stand-in"
        );
        // The requests come first, since they name the call that did it.
        match (requests, change) {
            (Ok(requests), _) if !requests.is_empty() => violations_for(tool, requests),
            (_, Some(event)) => vec![Violation::StandInReached { tool, event }],
            (Ok(_), None) => Vec::new(),
            (Err(cause), None) => {
                vec![Violation::Unchecked {
                    subject: UncheckedSubject::StandIn(tool),
                    cause: cause.to_string(),
                }]
            }
        }
    }

    fn changed_server_or_panes(&self, host: &Host) -> Option<SessionEvent> {
        let driver = driver(self.tool);
        let socket = driver.layout().socket(&self.address);
        let now = Reading::take(host, driver.tool(), &socket, Deadline::after(CHECK_LIMIT));
        self.reading.event_until(&now).filter(SessionEvent::is_change)
    }

    /// The recorded requests that did more than read, without the one by which tripline typed [`END_MARK`].
    fn requests_of_test(&self, has_typed_mark: bool) -> io::Result<Vec<StrayRequest>> {
        let driver = driver(self.tool);
        let mut requests = driver.stray_requests(&self.address, &self.state)?;
        if has_typed_mark {
            // The mark is a control: a record that lacks it may lack the test's requests too.
            let Some(own) = requests.iter().rposition(|request| request.name == driver.typing_request())
            else {
                return Err(io::Error::other("its record of requests lacks tripline's own"));
            };
            requests.remove(own);
        }
        Ok(requests)
    }

    /// Types [`END_MARK`] and waits for its echo. Any other new text in the pane is the test's doing.
    fn typed_text(&self, host: &Host) -> io::Result<Option<SessionEvent>> {
        let driver = driver(self.tool);
        let deadline = Deadline::after(CHECK_LIMIT);
        let expected = format!("{} {END_MARK}", self.text);
        driver.type_text(host, &self.address, END_MARK, deadline)?;
        let text = deadline.poll(|| {
            let text = without_padding(&driver.pane_text(host, &self.address, deadline)?);
            let is_still_echoing = text != expected && expected.starts_with(&text);
            Ok(if is_still_echoing { None } else { Some(text) })
        })?;
        if text == expected {
            return Ok(None);
        }
        let new_text = text.strip_prefix(&self.text).unwrap_or(&text).replace(END_MARK, "");
        let first_line = new_text.lines().map(str::trim).find(|line| !line.is_empty());
        Ok(Some(SessionEvent::Typed(first_line.map(str::to_owned))))
    }
}

/// One violation for each name of a request, with a count. Past the limit, the last violation counts the other names.
fn violations_for(tool: Tool, requests: Vec<StrayRequest>) -> Vec<Violation> {
    let mut counted: Vec<(StrayRequest, u32)> = Vec::new();
    for request in requests {
        let position = match counted.iter().position(|(known, _)| known.name == request.name) {
            Some(position) => position,
            None => {
                if counted.len() < MAX_REPORTED_REQUESTS {
                    counted.push((request, 0));
                }
                counted.len() - 1
            }
        };
        let (_, count) = &mut counted[position];
        *count += 1;
    }
    counted.into_iter().map(|(request, count)| Violation::StandInAsked { tool, request, count }).collect()
}

/// Drops the blanks around a pane's text and at the ends of its lines, which depend on the pane's size.
fn without_padding(text: &str) -> String {
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}
