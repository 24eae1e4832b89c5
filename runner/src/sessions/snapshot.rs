//! Reads the state of sessions, and compares two such snapshots.
//!
//! The state of a session is the identity of its server and the ids of its panes. Those stay the same while a developer
//! types, and change when something opens or closes a pane or restarts the server. A probe only ever reads.
//!
//! A lab's record holds a [`SessionSnapshot`], so the names of the fields and variants here are a stored format.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::folders::{SocketFolders, panes_of_process};
use super::layout::{SessionVariable, SocketLayout};
use super::tool::SessionPlaces;
use super::{Address, DEFAULT, SessionTool, TOOLS, in_parallel, sandbox, tool_named};
use crate::base::host::Host;
use crate::base::paths::{AnyPath, resolve};
use crate::model::{ComparedSession, SessionComparison, SessionEvent};
use crate::sys::wait::Deadline;
use crate::sys::{process, socket};

/// How long a session gets to answer before it counts as unreadable.
pub const PROBE_LIMIT: Duration = Duration::from_secs(5);

/// The state of some sessions at one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SessionSnapshot {
    sessions: Vec<(ProbedSession, Reading)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct ProbedSession {
    tool: String,
    /// Stands for the socket in reports, as its path may be the value of a caller's variable.
    label: String,
    socket: PathBuf,
}

/// What a probe found at one socket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Reading {
    Absent,
    /// `panes` is `None` where this host has no means to ask for them.
    Running {
        server: ServerIdentity,
        panes: Option<BTreeSet<String>>,
    },
    /// A server may be there, but could not be asked. The text says why.
    Unreadable(String),
}

/// Tells a server from a later one at the same socket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum ServerIdentity {
    Pid(i32),
    /// When the socket was made, for a server whose process cannot be seen. The socket's inode would not do, since
    /// inode numbers are reused.
    Since(SystemTime),
}

impl SessionSnapshot {
    /// Probes each tool's default session and the one that the caller sits in. If a tool has no default session, all
    /// its sessions are probed.
    pub fn take(host: &Host) -> Self {
        Self::of_tools(host, TOOLS)
    }

    /// Probes just this socket. A tool that is asked through its own program gives only its server's identity.
    #[cfg(test)]
    pub fn take_at(tool: &str, socket: &Path) -> Self {
        let session = ProbedSession { tool: tool.into(), label: "it".into(), socket: socket.to_owned() };
        let mut host = Host::default();
        host.env.insert("PATH".into(), "/dev/null".into());
        Self::probe(&host, vec![session])
    }

    /// One comparison for each known tool, and then for any other that a stored snapshot has.
    pub fn compare(&self, after: &Self) -> Vec<SessionComparison> {
        let mut tools: Vec<&str> = TOOLS.iter().map(|tool| tool.name).collect();
        for (session, _) in &self.sessions {
            if !tools.contains(&session.tool.as_str()) {
                tools.push(&session.tool);
            }
        }
        tools.into_iter().map(|tool| self.compare_tool(after, tool)).collect()
    }

    pub(super) fn of_tools(host: &Host, tools: &[&SessionTool]) -> Self {
        Self::probe(host, tools.iter().flat_map(|tool| sessions_to_probe(host, tool)).collect())
    }

    /// Probes the same sockets once more, wherever the caller's variables lead by now.
    pub(super) fn probe_again(&self, host: &Host) -> Self {
        Self::probe(host, self.sessions.iter().map(|(session, _)| session.clone()).collect())
    }

    /// Leaves out the session at this socket.
    pub(super) fn without(mut self, socket: &Path) -> Self {
        self.sessions.retain(|(session, _)| resolve(&session.socket) != resolve(socket));
        self
    }

    fn probe(host: &Host, wanted: Vec<ProbedSession>) -> Self {
        // Only a socket that exists is worth a thread.
        let (present, absent): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|session| session.socket.exists());
        let mut sessions = in_parallel(&present, |session| (session.clone(), session.read(host)));
        for session in absent {
            sessions.push((session, Reading::Absent));
        }
        Self { sessions }
    }

    fn compare_tool(&self, after: &Self, tool: &str) -> SessionComparison {
        let mut seen = BTreeSet::new();
        let mut sessions = Vec::new();
        for (session, _) in self.sessions.iter().chain(&after.sessions) {
            if session.tool != tool || !seen.insert(&session.socket) {
                continue;
            }
            if let Some(event) = self.reading(session).event_until(after.reading(session)) {
                sessions.push(ComparedSession {
                    label: session.label.clone(),
                    sockets: session.sockets(),
                    event,
                });
            }
        }
        SessionComparison { tool: tool.to_owned(), sessions }
    }

    /// The reading of this session, which counts as absent if the snapshot lacks it.
    fn reading(&self, wanted: &ProbedSession) -> &Reading {
        for (session, reading) in &self.sessions {
            if session.tool == wanted.tool && session.socket == wanted.socket {
                return reading;
            }
        }
        &Reading::Absent
    }
}

impl ProbedSession {
    fn new(tool: &SessionTool, label: String, socket: PathBuf) -> Self {
        Self { tool: tool.name.to_owned(), label, socket }
    }

    fn read(&self, host: &Host) -> Reading {
        match tool_named(&self.tool) {
            Some(tool) => Reading::take(host, tool, &self.socket, Deadline::after(PROBE_LIMIT)),
            None => Reading::Unreadable("this tripline does not know the tool".to_owned()),
        }
    }

    /// The resolved paths of all the session's sockets.
    fn sockets(&self) -> Vec<AnyPath> {
        let mut sockets = Vec::new();
        if let Some(tool) = tool_named(&self.tool)
            && let SessionPlaces::ByName(layout) = tool.places
            && let Some(side_socket) = layout.side_socket(&self.socket)
        {
            sockets.push(resolve(&side_socket).into());
        }
        sockets.push(resolve(&self.socket).into());
        sockets
    }
}

impl Reading {
    pub(super) fn take(host: &Host, tool: &SessionTool, socket: &Path, deadline: Deadline) -> Self {
        match tool.places {
            SessionPlaces::ByName(layout) => Self::by_query(host, layout, socket, deadline),
            SessionPlaces::InFolders(folders) => Self::by_processes(folders, socket),
        }
    }

    /// Reads a session from the list of processes, without connecting to it.
    fn by_processes(folders: &SocketFolders, socket: &Path) -> Self {
        if !folders.is_running(socket) {
            return Self::Absent;
        }
        if let Some((pid, panes)) = folders.server_and_panes(socket) {
            return Self::Running { server: ServerIdentity::Pid(pid), panes: Some(panes) };
        }
        // The time of modification would not do, since screen touches its socket.
        let made = socket.metadata().and_then(|file| file.created()).unwrap_or(SystemTime::UNIX_EPOCH);
        Self::Running { server: ServerIdentity::Since(made), panes: None }
    }

    /// Reads a session by asking its server.
    fn by_query(host: &Host, layout: &SocketLayout, socket: &Path, deadline: Deadline) -> Self {
        let cause = match Self::try_query(host, layout, socket, deadline) {
            Ok(reading) => return reading,
            Err(cause) => cause,
        };
        // The query also fails if the server was just stopping.
        if let Ok(None) = socket::connect(socket, deadline) {
            return Self::Absent;
        }
        // The socket's path may be the value of a caller's variable, which no report may show.
        Self::Unreadable(cause.to_string().replace(&*socket.to_string_lossy(), "its socket"))
    }

    fn try_query(host: &Host, layout: &SocketLayout, socket: &Path, deadline: Deadline) -> io::Result<Self> {
        let Some(stream) = socket::connect(socket, deadline)? else { return Ok(Self::Absent) };
        let server = match socket::peer_pid(&stream)? {
            0 => ServerIdentity::Since(socket.metadata()?.modified()?),
            pid => ServerIdentity::Pid(pid),
        };
        drop(stream);
        match (layout.panes)(host, socket, deadline) {
            Ok(panes) => return Ok(Self::Running { server, panes }),
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => return Err(cause),
            Err(_) => {}
        }
        if socket::connect(socket, deadline)?.is_none() {
            return Ok(Self::Absent);
        }
        // The server runs, but is of another version than its client, or than tripline knows.
        tracing::debug!(?server, "a session did not list its panes, so its processes stand for them");
        let panes = match server {
            ServerIdentity::Pid(pid) => Some(panes_of_process(pid, &process::all_processes())),
            ServerIdentity::Since(_) => None,
        };
        Ok(Self::Running { server, panes })
    }

    /// What happened to a session between this reading and a later one. `None` if it ran at neither moment.
    pub(super) fn event_until(&self, after: &Self) -> Option<SessionEvent> {
        match (self, after) {
            (Self::Unreadable(cause), _) | (_, Self::Unreadable(cause)) => {
                Some(SessionEvent::Unreadable(cause.clone()))
            }
            (Self::Absent, Self::Absent) => None,
            (Self::Absent, _) => Some(SessionEvent::Started),
            (_, Self::Absent) => Some(SessionEvent::Stopped),
            (Self::Running { server: old, .. }, Self::Running { server: new, .. }) if old != new => {
                Some(SessionEvent::Replaced)
            }
            (Self::Running { panes: Some(old), .. }, Self::Running { panes: Some(new), .. }) => {
                Some(compare_panes(old, new))
            }
            (Self::Running { .. }, Self::Running { .. }) => Some(SessionEvent::Same { panes: None }),
        }
    }
}

fn compare_panes(old: &BTreeSet<String>, new: &BTreeSet<String>) -> SessionEvent {
    if old == new {
        return SessionEvent::Same { panes: Some(new.len()) };
    }
    SessionEvent::Panes {
        lost: old.difference(new).cloned().collect(),
        gained: new.difference(old).cloned().collect(),
    }
}

fn sessions_to_probe(host: &Host, tool: &SessionTool) -> Vec<ProbedSession> {
    match tool.places {
        SessionPlaces::ByName(layout) => default_and_inherited(host, tool, layout),
        SessionPlaces::InFolders(folders) => {
            let mut sessions = Vec::new();
            for socket in folders.running(host) {
                let label = format!("the session `{}`", socket.file_name().unwrap_or_default().display());
                sessions.push(ProbedSession::new(tool, label, socket));
            }
            sessions
        }
    }
}

/// The default session under each root that a test may reach, and the sessions that the caller's variables lead to.
fn default_and_inherited(host: &Host, tool: &SessionTool, layout: &SocketLayout) -> Vec<ProbedSession> {
    let mut sessions = Vec::new();
    if let Some(socket) = layout.socket_named(host, DEFAULT) {
        sessions.push(ProbedSession::new(tool, "the default session".to_owned(), socket));
    }
    for inherited in layout.inherited_sockets(host) {
        if inherited.meaning != SessionVariable::SideSocket {
            let label = format!("the session that {} names", inherited.variable);
            sessions.push(ProbedSession::new(tool, label, inherited.path));
        }
    }
    // Inside a test the other roots belong to the outer run, which would rightly take a probe for an escape.
    if sandbox(host).is_none() {
        for root in layout.fallback_roots(host) {
            let socket = layout.socket(&Address::new(&root, DEFAULT));
            let label = format!("the default session at {}", socket.display());
            sessions.push(ProbedSession::new(tool, label, socket));
        }
    }
    // Each path is kept as it was spelled, since a resolved one may be too long for a socket's address.
    let mut seen = BTreeSet::new();
    sessions.retain(|session| seen.insert(resolve(&session.socket)));
    sessions
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::sessions::herdr::HERDR;
    use crate::sessions::tests::host;

    fn running(pid: i32, panes: &[&str]) -> Reading {
        let panes = Some(panes.iter().map(|pane| pane.to_string()).collect());
        Reading::Running { server: ServerIdentity::Pid(pid), panes }
    }

    #[test]
    fn comparisons() {
        let hung = || Reading::Unreadable("hung".into());
        let panes = SessionEvent::Panes { lost: vec!["a".into()], gained: vec!["b".into(), "c".into()] };
        for (before, after, expected) in [
            (Reading::Absent, Reading::Absent, None),
            (running(1, &["a"]), running(1, &["a"]), Some(SessionEvent::Same { panes: Some(1) })),
            (Reading::Absent, running(1, &[]), Some(SessionEvent::Started)),
            (running(1, &[]), Reading::Absent, Some(SessionEvent::Stopped)),
            (running(1, &["a"]), running(2, &["a"]), Some(SessionEvent::Replaced)),
            (running(1, &["a"]), running(1, &["b", "c"]), Some(panes)),
            (hung(), hung(), Some(SessionEvent::Unreadable("hung".into()))),
        ] {
            assert_eq!(before.event_until(&after), expected);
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
        for tool in ["herdr", "tmux"] {
            assert_eq!(SessionSnapshot::take_at(tool, &socket).sessions[0].1, Reading::Absent);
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
            let reading = Reading::take(&Host::default(), &HERDR, &socket, deadline);
            assert_eq!(reading, Reading::Unreadable("no answer within 20ms".into()));
        }
    }

    #[test]
    fn a_server_with_another_protocol_is_known_by_its_process() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("s");
        let listener = UnixListener::bind(&socket).unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let _ = BufReader::new(&client).read_line(&mut String::new());
                let _ = client.write_all(b"{\"result\":{}}\n");
            }
        });
        let reading = SessionSnapshot::take_at("herdr", &socket).sessions.remove(0).1;
        let own = ServerIdentity::Pid(process::own_pid());
        assert!(
            matches!(&reading, Reading::Running { server, panes: Some(_) } if *server == own),
            "{reading:?}"
        );
    }

    #[test]
    fn without_tmux_a_server_is_known_by_its_process() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("s");
        let _listener = UnixListener::bind(&socket).unwrap();
        let expected =
            Reading::Running { server: ServerIdentity::Pid(std::process::id() as i32), panes: None };
        assert_eq!(SessionSnapshot::take_at("tmux", &socket).sessions[0].1, expected);
    }

    #[test]
    fn a_nested_run_leaves_the_outer_runs_sessions_alone() {
        let sockets = |variables: &[(&str, &str)]| -> Vec<PathBuf> {
            sessions_to_probe(&host(variables), &HERDR).into_iter().map(|target| target.socket).collect()
        };
        let (own, outer) = ("/no/x/herdr/herdr.sock", "/no/home/.config/herdr/herdr.sock");
        let variables =
            [("XDG_CONFIG_HOME", "/no/x"), ("HERDR_SOCKET_PATH", own), ("TRIPLINE_SANDBOX", "/no")];
        assert_eq!(sockets(&variables[..2]), [own, outer].map(PathBuf::from));
        assert_eq!(sockets(&variables), [PathBuf::from(own)]);
    }
}
