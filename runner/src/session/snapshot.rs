//! Fingerprints of sessions, and their comparison before and after.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::wait::{self, Deadline};
use super::{Address, DEFAULT, driver, sandbox, server, side_by_side};
use crate::host::{Host, resolve};
use crate::names::{Tool, listed};
use crate::report::{SessionChange, SessionState};

const PROBE_LIMIT: Duration = Duration::from_secs(5);

/// The state of some sessions at one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    sessions: Vec<(Target, Reading)>,
}

/// What became of one tool's sessions.
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub state: SessionState,
    /// A probe hung or could not be read, which fails the run.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Target {
    tool: Tool,
    /// Stands for the socket in reports, as its path may be the value of a caller's variable.
    label: String,
    socket: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Reading {
    Absent,
    /// `panes` is `None` where this host has no means to ask for them.
    Running {
        server: Identity,
        panes: Option<BTreeSet<String>>,
    },
    Unreadable(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Identity {
    Pid(i32),
    /// When the socket was made, for a server outside this PID namespace. Inode numbers are reused.
    Since(SystemTime),
}

impl Snapshot {
    /// Probes each tool's default session, and the one that the caller sits in.
    pub fn take(host: &Host) -> Self {
        Self::of_tools(host, Tool::ALL)
    }

    /// Probes just this socket. A tool that is asked through its own program gives only its server's identity.
    pub fn take_at(tool: Tool, socket: &Path) -> Self {
        let target = Target { tool, label: "the default session".to_owned(), socket: socket.to_owned() };
        let mut host = Host::default();
        host.env.insert("PATH".into(), "/dev/null".into());
        Self::probe(&host, vec![target])
    }

    /// One comparison for each tool that was probed.
    pub fn compare(&self, after: &Self) -> Vec<Comparison> {
        let tools: BTreeSet<Tool> = self.sessions.iter().map(|(target, _)| target.tool).collect();
        tools.into_iter().map(|tool| self.compare_tool(after, tool)).collect()
    }

    pub(super) fn of_tools(host: &Host, tools: &[Tool]) -> Self {
        Self::probe(host, tools.iter().flat_map(|&tool| targets(host, tool)).collect())
    }

    /// Probes the same sockets once more, wherever the caller's variables lead by now.
    pub(super) fn again(&self, host: &Host) -> Self {
        Self::probe(host, self.sessions.iter().map(|(target, _)| target.clone()).collect())
    }

    /// Leaves out the session at this socket.
    pub(super) fn without(mut self, socket: &Path) -> Self {
        self.sessions.retain(|(target, _)| resolve(&target.socket) != resolve(socket));
        self
    }

    fn probe(host: &Host, targets: Vec<Target>) -> Self {
        let (present, absent): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|target| wait::is_socket(&target.socket));
        let mut sessions = side_by_side(&present, |target| {
            (target.clone(), Reading::take(host, target.tool, &target.socket, Deadline::after(PROBE_LIMIT)))
        });
        sessions.extend(absent.into_iter().map(|target| (target, Reading::Absent)));
        Self { sessions }
    }

    fn compare_tool(&self, after: &Self, tool: Tool) -> Comparison {
        let (mut changes, mut unreadable, mut same) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = BTreeSet::new();
        for (target, _) in self.sessions.iter().chain(&after.sessions) {
            if target.tool != tool || !seen.insert(&target.socket) {
                continue;
            }
            let label = &target.label;
            match (self.reading(target), after.reading(target)) {
                (Reading::Unreadable(cause), _) | (_, Reading::Unreadable(cause)) => {
                    unreadable.push(format!("{label} could not be read: {cause}"));
                }
                (before, after) => match (before.change_to(after), after) {
                    (Some(change), _) => changes.push(format!("{label} {change}")),
                    (None, Reading::Running { panes: Some(panes), .. }) => {
                        let plural = if panes.len() == 1 { "" } else { "s" };
                        same.push(format!("{label} has the same server and {} pane{plural}", panes.len()));
                    }
                    (None, Reading::Running { .. }) => same
                        .push(format!("{label} has the same server (panes not compared: no {tool} on PATH)")),
                    (None, _) => {}
                },
            }
        }
        let joined = |parts: &[String]| (!parts.is_empty()).then(|| parts.join("; "));
        changes.extend_from_slice(&unreadable);
        let (state, detail) = match (joined(&changes), joined(&same)) {
            (Some(detail), _) => (SessionChange::Changed, Some(detail)),
            (None, Some(detail)) => (SessionChange::Unchanged, Some(detail)),
            (None, None) => (SessionChange::Absent, None),
        };
        let state = SessionState { name: tool.to_string(), state, detail };
        Comparison { state, unreadable: joined(&unreadable) }
    }

    fn reading(&self, of: &Target) -> &Reading {
        let found =
            self.sessions.iter().find(|(target, _)| target.tool == of.tool && target.socket == of.socket);
        found.map_or(&Reading::Absent, |(_, reading)| reading)
    }
}

impl Reading {
    pub(super) fn take(host: &Host, tool: Tool, socket: &Path, deadline: Deadline) -> Self {
        let read = || -> io::Result<Self> {
            let Some(stream) = wait::connect(socket, deadline)? else { return Ok(Self::Absent) };
            let server = match server::peer_pid(&stream)? {
                0 => Identity::Since(socket.metadata()?.modified()?),
                pid => Identity::Pid(pid),
            };
            drop(stream);
            Ok(Self::Running { server, panes: driver(tool).panes(host, socket, deadline)? })
        };
        read().unwrap_or_else(|cause| match wait::connect(socket, deadline) {
            // The server was on its way out.
            Ok(None) => Self::Absent,
            _ => Self::Unreadable(cause.to_string().replace(&*socket.to_string_lossy(), "its socket")),
        })
    }

    /// What happened to the session, as the rest of a sentence about it.
    pub(super) fn change_to(&self, after: &Self) -> Option<String> {
        match (self, after) {
            (Self::Unreadable(cause), _) | (_, Self::Unreadable(cause)) => {
                Some(format!("could not be read: {cause}"))
            }
            (Self::Absent, Self::Absent) => None,
            (Self::Absent, _) => Some("was started".to_owned()),
            (_, Self::Absent) => Some("was stopped".to_owned()),
            (Self::Running { server: old, .. }, Self::Running { server: new, .. }) if old != new => {
                Some("was replaced by another server".to_owned())
            }
            (Self::Running { panes: old, .. }, Self::Running { panes: new, .. }) => {
                let (old, new) = (old.as_ref()?, new.as_ref()?);
                let parts = [("lost", old - new), ("gained", new - old)];
                let parts = parts.iter().filter(|(_, panes)| !panes.is_empty()).map(|(verb, panes)| {
                    format!("{verb} pane{} {}", if panes.len() == 1 { "" } else { "s" }, listed(panes))
                });
                Some(parts.collect::<Vec<_>>().join(" and ")).filter(|change| !change.is_empty())
            }
        }
    }
}

fn targets(host: &Host, tool: Tool) -> Vec<Target> {
    let driver = driver(tool);
    let default = |root: PathBuf| driver.socket(&Address::new(&root, DEFAULT));
    let mut found = Vec::new();
    found.extend(driver.root(host).map(|root| ("the default session".to_owned(), default(root))));
    for (variable, socket) in driver.inherited_sockets(host) {
        found.push((format!("the session that {variable} names"), socket));
    }
    // Inside a test these belong to the outer run, which would rightly take a probe for an escape.
    if sandbox(host).is_none() {
        for socket in driver.fallback_roots(host).into_iter().map(default) {
            found.push((format!("the default session at {}", socket.display()), socket));
        }
    }
    // The path is kept as spelled: a resolved one may be too long for a socket's address.
    let mut seen = BTreeSet::new();
    found.retain(|(_, socket)| seen.insert(resolve(socket)));
    found.into_iter().map(|(label, socket)| Target { tool, label, socket }).collect()
}
