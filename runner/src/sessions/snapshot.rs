//! Fingerprints of sessions, and their comparison before and after. A lab's record holds one, so these types are stored.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::folders::{SocketFolders, panes_of_process};
use super::layout::{SessionVariable, SocketLayout};
use super::tool::SessionPlaces;
use super::{Address, DEFAULT, SessionTool, TOOLS, sandbox, side_by_side, tool_named};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::model::{ComparedSession, SessionComparison, SessionEvent};
use crate::sys::wait::Deadline;
use crate::sys::{process, socket};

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Reading {
    Absent,
    /// `panes` is `None` where this host has no means to ask for them.
    Running {
        server: ServerIdentity,
        panes: Option<BTreeSet<String>>,
    },
    Unreadable(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum ServerIdentity {
    Pid(i32),
    /// When the socket was made, for a server outside this PID namespace. Inode numbers are reused.
    Since(SystemTime),
}

impl SessionSnapshot {
    /// Probes each tool's default session and the one that the caller sits in, or all where it has no default.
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
        let stored = self.sessions.iter().map(|(session, _)| &*session.tool);
        let mut seen = BTreeSet::new();
        let tools = TOOLS.iter().map(|tool| tool.name).chain(stored).filter(|tool| seen.insert(*tool));
        tools.map(|tool| self.compare_tool(after, tool)).collect()
    }

    pub(super) fn of_tools(host: &Host, tools: &[&SessionTool]) -> Self {
        Self::probe(host, tools.iter().flat_map(|tool| sessions_to_probe(host, tool)).collect())
    }

    /// Probes the same sockets once more, wherever the caller's variables lead by now.
    pub(super) fn again(&self, host: &Host) -> Self {
        Self::probe(host, self.sessions.iter().map(|(session, _)| session.clone()).collect())
    }

    /// Leaves out the session at this socket.
    pub(super) fn without(mut self, socket: &Path) -> Self {
        self.sessions.retain(|(session, _)| resolve(&session.socket) != resolve(socket));
        self
    }

    fn probe(host: &Host, wanted: Vec<ProbedSession>) -> Self {
        let (present, absent): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|it| it.socket.exists());
        let mut sessions = side_by_side(&present, |session| {
            let reading = match tool_named(&session.tool) {
                Some(tool) => Reading::take(host, tool, &session.socket, Deadline::after(PROBE_LIMIT)),
                None => Reading::Unreadable("this tripline does not know the tool".to_owned()),
            };
            (session.clone(), reading)
        });
        sessions.extend(absent.into_iter().map(|session| (session, Reading::Absent)));
        Self { sessions }
    }

    fn compare_tool(&self, after: &Self, tool: &str) -> SessionComparison {
        let mut seen = BTreeSet::new();
        let all = self.sessions.iter().chain(&after.sessions).map(|(session, _)| session);
        let sessions = all.filter(|session| session.tool == tool && seen.insert(&session.socket));
        let events = sessions.filter_map(|it| {
            let event = self.reading(it).event_until(after.reading(it))?;
            let side = match tool_named(tool).map(|tool| tool.places) {
                Some(SessionPlaces::ByName(layout)) => layout.side_socket(&it.socket),
                _ => None,
            };
            let sockets = side.into_iter().chain([it.socket.clone()]);
            Some(ComparedSession {
                label: it.label.clone(),
                sockets: sockets.map(|it| resolve(&it).into()).collect(),
                event,
            })
        });
        SessionComparison { tool: tool.to_owned(), sessions: events.collect() }
    }

    fn reading(&self, of: &ProbedSession) -> &Reading {
        let found =
            self.sessions.iter().find(|(session, _)| session.tool == of.tool && session.socket == of.socket);
        found.map_or(&Reading::Absent, |(_, reading)| reading)
    }
}

impl Reading {
    pub(super) fn take(host: &Host, tool: &SessionTool, socket: &Path, deadline: Deadline) -> Self {
        match tool.places {
            SessionPlaces::ByName(layout) => Self::ask(host, layout, socket, deadline),
            SessionPlaces::InFolders(folders) => Self::look(folders, socket),
        }
    }

    fn look(folders: &SocketFolders, socket: &Path) -> Self {
        if !folders.is_running(socket) {
            return Self::Absent;
        }
        match folders.processes(socket) {
            Some((pid, panes)) => Self::Running { server: ServerIdentity::Pid(pid), panes: Some(panes) },
            None => {
                // Not when it was modified: screen touches its socket.
                let made =
                    socket.metadata().and_then(|file| file.created()).unwrap_or(SystemTime::UNIX_EPOCH);
                Self::Running { server: ServerIdentity::Since(made), panes: None }
            }
        }
    }

    fn ask(host: &Host, layout: &SocketLayout, socket: &Path, deadline: Deadline) -> Self {
        let read = || -> io::Result<Self> {
            let Some(stream) = socket::connect(socket, deadline)? else { return Ok(Self::Absent) };
            let server = match socket::peer_pid(&stream)? {
                0 => ServerIdentity::Since(socket.metadata()?.modified()?),
                pid => ServerIdentity::Pid(pid),
            };
            drop(stream);
            let panes = match ((layout.panes)(host, socket, deadline), &server) {
                (Ok(panes), _) => panes,
                (Err(cause), _) if cause.kind() == io::ErrorKind::TimedOut => return Err(cause),
                _ if socket::connect(socket, deadline)?.is_none() => return Ok(Self::Absent),
                // The server is of another version than its client, or than tripline knows.
                (Err(_), ServerIdentity::Pid(pid)) => Some(panes_of_process(*pid, &process::everyone())),
                (Err(_), ServerIdentity::Since(_)) => None,
            };
            Ok(Self::Running { server, panes })
        };
        read().unwrap_or_else(|cause| match socket::connect(socket, deadline) {
            // The server was on its way out.
            Ok(None) => Self::Absent,
            _ => Self::Unreadable(cause.to_string().replace(&*socket.to_string_lossy(), "its socket")),
        })
    }

    /// `None` if the session ran at neither moment.
    pub(super) fn event_until(&self, after: &Self) -> Option<SessionEvent> {
        Some(match (self, after) {
            (Self::Unreadable(cause), _) | (_, Self::Unreadable(cause)) => {
                SessionEvent::Unreadable(cause.clone())
            }
            (Self::Absent, Self::Absent) => return None,
            (Self::Absent, _) => SessionEvent::Started,
            (_, Self::Absent) => SessionEvent::Stopped,
            (Self::Running { server: old, .. }, Self::Running { server: new, .. }) if old != new => {
                SessionEvent::Replaced
            }
            (Self::Running { panes: Some(old), .. }, Self::Running { panes: Some(new), .. })
                if old != new =>
            {
                SessionEvent::Panes { lost: Vec::from_iter(old - new), gained: Vec::from_iter(new - old) }
            }
            (Self::Running { panes: old, .. }, Self::Running { panes: new, .. }) => {
                SessionEvent::Same { panes: old.as_ref().and(new.as_ref()).map(BTreeSet::len) }
            }
        })
    }
}

fn sessions_to_probe(host: &Host, tool: &SessionTool) -> Vec<ProbedSession> {
    let with_name = |socket: PathBuf| {
        (format!("the session `{}`", socket.file_name().unwrap_or_default().display()), socket)
    };
    let found = match tool.places {
        SessionPlaces::ByName(layout) => default_and_inherited(host, layout),
        SessionPlaces::InFolders(folders) => folders.running(host).into_iter().map(with_name).collect(),
    };
    found
        .into_iter()
        .map(|(label, socket)| ProbedSession { tool: tool.name.to_owned(), label, socket })
        .collect()
}

/// Each session's label and socket.
fn default_and_inherited(host: &Host, layout: &SocketLayout) -> Vec<(String, PathBuf)> {
    let default = |root: PathBuf| layout.socket(&Address::new(&root, DEFAULT));
    let mut found = Vec::new();
    found.extend(layout.socket_named(host, DEFAULT).map(|socket| ("the default session".to_owned(), socket)));
    for (variable, meaning, socket) in layout.inherited_sockets(host) {
        if meaning != SessionVariable::SideSocket {
            found.push((format!("the session that {variable} names"), socket));
        }
    }
    // Inside a test these belong to the outer run, which would rightly take a probe for an escape.
    if sandbox(host).is_none() {
        for socket in layout.fallback_roots(host).into_iter().map(default) {
            found.push((format!("the default session at {}", socket.display()), socket));
        }
    }
    // The path is kept as spelled: a resolved one may be too long for a socket's address.
    let mut seen = BTreeSet::new();
    found.retain(|(_, socket)| seen.insert(resolve(socket)));
    found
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
