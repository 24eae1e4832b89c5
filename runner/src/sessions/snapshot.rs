//! Fingerprints of sessions, and their comparison before and after.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Address, DEFAULT, driver, sandbox, server, side_by_side};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::listed;
use crate::model::Tool;
use crate::report::{SessionChange, SessionState};
use crate::sys::wait::{
    Deadline, {self},
};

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
        Self::of_tools(host, Tool::VARIANTS)
    }

    /// Probes just this socket. A tool that is asked through its own program gives only its server's identity.
    #[cfg(test)]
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::sessions::tests::host;

    fn running(pid: i32, panes: &[&str]) -> Reading {
        let panes = Some(panes.iter().map(|pane| pane.to_string()).collect());
        Reading::Running { server: Identity::Pid(pid), panes }
    }

    #[test]
    fn comparisons() {
        use SessionChange::{Absent, Changed, Unchanged};
        let hung = || Reading::Unreadable("hung".into());
        let cases = [
            (Reading::Absent, Reading::Absent, Absent, None),
            (running(1, &["a"]), running(1, &["a"]), Unchanged, Some("it has the same server and 1 pane")),
            (Reading::Absent, running(1, &[]), Changed, Some("it was started")),
            (running(1, &[]), Reading::Absent, Changed, Some("it was stopped")),
            (running(1, &["a"]), running(2, &["a"]), Changed, Some("it was replaced by another server")),
            (
                running(1, &["a"]),
                running(1, &["b", "c"]),
                Changed,
                Some("it lost pane a and gained panes b, c"),
            ),
            (hung(), hung(), Changed, Some("it could not be read: hung")),
        ];
        for (before, after, state, detail) in cases {
            let unreadable = before == hung();
            let target = Target { tool: Tool::Tmux, label: "it".into(), socket: "/s".into() };
            let [before, after] = [before, after].map(|at| Snapshot { sessions: vec![(target.clone(), at)] });
            let found = before.compare(&after).remove(0);
            assert_eq!((found.state.state, found.state.detail.as_deref()), (state, detail));
            assert_eq!(found.unreadable.is_some(), unreadable);
        }
    }

    #[test]
    fn a_stale_socket_is_absent() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("s");
        // Bound but never listening: a listener could live on in a child that another test is starting.
        let unused =
            rustix::net::socket(rustix::net::AddressFamily::UNIX, rustix::net::SocketType::STREAM, None);
        rustix::net::bind(unused.unwrap(), &rustix::net::SocketAddrUnix::new(&socket).unwrap()).unwrap();
        for &tool in Tool::VARIANTS {
            assert_eq!(Snapshot::take_at(tool, &socket).sessions[0].1, Reading::Absent);
        }
    }

    #[test]
    fn a_server_that_never_accepts_is_unreadable_also_once_its_backlog_is_full() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("s");
        let listener = UnixListener::bind(&socket).unwrap();
        rustix::net::listen(&listener, if cfg!(target_os = "linux") { 1 } else { 64 }).unwrap();
        for _ in 0..3 {
            let deadline = Deadline::after(Duration::from_millis(20));
            let reading = Reading::take(&Host::default(), Tool::Herdr, &socket, deadline);
            assert_eq!(reading, Reading::Unreadable("no answer within 20ms".into()));
        }
    }

    #[test]
    fn an_answer_without_panes_is_unreadable() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("s");
        let listener = UnixListener::bind(&socket).unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let _ = BufReader::new(&client).read_line(&mut String::new());
                let _ = client.write_all(b"{\"result\":{}}\n");
            }
        });
        let reading = Snapshot::take_at(Tool::Herdr, &socket).sessions.remove(0).1;
        assert_eq!(reading, Reading::Unreadable("the answer is not in herdr's protocol".into()));
    }

    #[test]
    fn without_tmux_a_server_is_known_by_its_process() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("s");
        let _listener = UnixListener::bind(&socket).unwrap();
        let expected = Reading::Running { server: Identity::Pid(std::process::id() as i32), panes: None };
        assert_eq!(Snapshot::take_at(Tool::Tmux, &socket).sessions[0].1, expected);
    }

    #[test]
    fn a_nested_run_leaves_the_outer_runs_sessions_alone() {
        let sockets = |variables: &[(&str, &str)]| -> Vec<PathBuf> {
            targets(&host(variables), Tool::Herdr).into_iter().map(|target| target.socket).collect()
        };
        let (own, outer) = ("/no/x/herdr/herdr.sock", "/no/home/.config/herdr/herdr.sock");
        let variables =
            [("XDG_CONFIG_HOME", "/no/x"), ("HERDR_SOCKET_PATH", own), ("TRIPLINE_SANDBOX", "/no")];
        assert_eq!(sockets(&variables[..2]), [own, outer].map(PathBuf::from));
        assert_eq!(sockets(&variables), [PathBuf::from(own)]);
    }
}
