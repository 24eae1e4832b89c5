//! The `default` session inside a sandbox: a real server that takes the place of the developer's.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::driver::driver;
use super::server::START_LIMIT;
use super::snapshot::Reading;
use super::{Address, DEFAULT, server};
use crate::base::error::{Context, Result};
use crate::base::host::Host;
use crate::model::{SessionEvent, StrayRequest, Tool, UncheckedSubject, Violation};
use crate::sys::wait::Deadline;

/// The last thing that the pane's shell reads, so the prompt shows that nothing more will be printed.
/// The prompt counts commands, so that one which clears the screen still leaves a trace.
const STARTUP: &str = "env > \"$ENV.env\"\nprompts=0\nPS1='idle $((prompts += 1))> '\n";
const FIRST_PROMPT: &str = "idle 1>";
/// Typed after the test. Once the pane echoes it, it has echoed all that the test sent.
const END_MARK: &str = "#end";
/// What any terminal sets, besides the tool's own variables.
const TERMINAL_VARIABLES: &[&str] = &["TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"];
const MOST_REQUESTS: usize = 5;
const CHECK_LIMIT: Duration = Duration::from_secs(10);

/// A stand-in as it was before the test.
#[derive(Serialize, Deserialize)]
pub struct StandIn {
    tool: Tool,
    address: Address,
    ids: Reading,
    text: String,
    /// What the tool set in the pane.
    pub pane_variables: Vec<(String, String)>,
}

impl StandIn {
    /// Starts the server under `root`, with its files in `state`, and waits until its pane is idle.
    pub fn start(host: &Host, tool: Tool, root: &Path, state: &Path) -> Result<Self> {
        let address = Address::new(root, DEFAULT);
        let startup = state.join(format!("{tool}-pane"));
        fs::write(&startup, STARTUP).context(|| format!("cannot write {}", startup.display()))?;
        server::start(host, tool, &address, Some(&startup))?;
        driver(tool)
            .record_requests(host, &address, state)
            .context(|| format!("cannot record the requests to the stand-in {tool} session"))?;
        Self::record(host, tool, address, &startup.with_extension("env"))
            .context(|| format!("the pane of the stand-in {tool} session did not become idle"))
    }

    fn record(host: &Host, tool: Tool, address: Address, environment: &Path) -> io::Result<Self> {
        let (driver, deadline) = (driver(tool), Deadline::after(START_LIMIT));
        let text = deadline.poll(|| {
            let text = tidy(&driver.pane_text(host, &address, deadline)?);
            Ok(text.ends_with(FIRST_PROMPT).then_some(text))
        })?;
        let ids = match Reading::take(host, driver.tool(), &driver.layout().socket(&address), deadline) {
            Reading::Unreadable(cause) => return Err(io::Error::other(cause)),
            Reading::Absent => return Err(io::Error::other("the server has ended")),
            running => running,
        };
        let pane_variables = String::from_utf8_lossy(&fs::read(environment)?)
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(name, _)| driver.layout().is_pane_variable(name) || TERMINAL_VARIABLES.contains(name))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Ok(Self { tool, address, ids, text, pane_variables })
    }

    /// What the test asked of the stand-in, or else did to it. This types into the pane, so it works only once.
    pub fn check(&self, host: &Host, state: &Path) -> Vec<Violation> {
        let (tool, driver) = (self.tool, driver(self.tool));
        let socket = driver.layout().socket(&self.address);
        let ids = Reading::take(host, driver.tool(), &socket, Deadline::after(CHECK_LIMIT));
        let (event, has_typed) = match self.ids.event_until(&ids).filter(SessionEvent::is_change) {
            Some(event) => (Some(event), false),
            None => match self.typed_text(host) {
                Ok(event) => (event, true),
                Err(cause) => (Some(SessionEvent::Unreadable(cause.to_string())), false),
            },
        };
        let requests = driver.stray_requests(&self.address, state).and_then(|mut requests| {
            // The mark is the record's control: one that lacks it may lack the test's requests too.
            if has_typed {
                let own = requests.iter().rposition(|request| request.name == driver.typing_request());
                requests.remove(
                    own.ok_or_else(|| io::Error::other("its record of requests lacks tripline's own"))?,
                );
            }
            Ok(requests)
        });
        match (requests, event) {
            (Ok(requests), _) if !requests.is_empty() => fold(tool, requests),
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

    fn typed_text(&self, host: &Host) -> io::Result<Option<SessionEvent>> {
        let (driver, deadline) = (driver(self.tool), Deadline::after(CHECK_LIMIT));
        let expected = format!("{} {END_MARK}", self.text);
        driver.type_text(host, &self.address, END_MARK, deadline)?;
        let text = deadline.poll(|| {
            let text = tidy(&driver.pane_text(host, &self.address, deadline)?);
            let still_echoing = text != expected && expected.starts_with(&text);
            Ok((!still_echoing).then_some(text))
        })?;
        Ok((text != expected).then(|| {
            let new = text.strip_prefix(&self.text).unwrap_or(&text).replace(END_MARK, "");
            SessionEvent::Typed(new.lines().map(str::trim).find(|line| !line.is_empty()).map(str::to_owned))
        }))
    }
}

/// One violation for each of the first few kinds of request. The last one counts all others too.
fn fold(tool: Tool, requests: Vec<StrayRequest>) -> Vec<Violation> {
    let mut kinds: Vec<(StrayRequest, u32)> = Vec::new();
    for request in requests {
        match kinds.iter().position(|(known, _)| known.name == request.name) {
            None if kinds.len() < MOST_REQUESTS => kinds.push((request, 1)),
            at => kinds[at.unwrap_or(MOST_REQUESTS - 1)].1 += 1,
        }
    }
    kinds.into_iter().map(|(request, count)| Violation::StandInAsked { tool, request, count }).collect()
}

/// Drops the padding, which depends on the pane's size.
fn tidy(text: &str) -> String {
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}
