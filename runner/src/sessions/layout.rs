//! Finds the sessions of a tool that has a default one, such as herdr or tmux.
//!
//! Such a tool keeps its sessions under one folder, its "root", and a session's name gives the path of its socket. In a
//! pane the tool also sets variables that lead straight to the pane's session, wherever the root is by then.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Address, DEFAULT, path_variable, sandbox, with_user};
use crate::base::host::Host;
use crate::sys::socket::is_bound;
use crate::sys::wait::Deadline;

/// Asks the server at a socket for the ids of its panes, and changes nothing. `None` if this host has no means to ask.
pub type PaneProbe = fn(&Host, &Path, Deadline) -> io::Result<Option<BTreeSet<String>>>;

/// Where a tool keeps its sockets, and which variables lead to them.
pub struct SocketLayout {
    /// The variable that names the root.
    pub root_variable: &'static str,
    /// Whether the tool ignores that variable unless it names an existing folder.
    pub needs_existing_root: bool,
    /// The root without that variable. `~` is a home.
    pub default_root: &'static str,
    /// The socket of the default session, relative to the root. `{uid}` is the user's id.
    pub default_socket: &'static str,
    /// The socket of any other session, likewise. `{name}` is the session's name.
    pub named_socket: &'static str,
    /// A tool may have a second socket for each session, its "side socket". This ending replaces the first socket's
    /// extension to give the path of the second.
    pub side_socket_ending: Option<&'static str>,
    /// Whether a stopped server leaves its socket behind.
    pub leaves_sockets: bool,
    /// The variables that lead to a session, strongest first.
    pub session_variables: &'static [(&'static str, SessionVariable)],
    /// The variables that the tool sets in its panes, or is steered by. A trailing `*` matches any ending.
    pub pane_variables: &'static [&'static str],
    pub panes: PaneProbe,
}

/// How a variable's value leads to a session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SessionVariable {
    /// The value is the path of the socket.
    Socket,
    /// The value is a list with commas, whose first field is the path of the socket.
    SocketInFirstField,
    /// The value is the path of the side socket, which cannot be probed.
    SideSocket,
    /// The value is the session's name.
    Name,
}

/// A socket that one of the caller's variables leads to.
pub(super) struct InheritedSocket {
    pub variable: &'static str,
    pub meaning: SessionVariable,
    pub path: PathBuf,
}

impl SocketLayout {
    /// Where the caller's sessions are, or would be.
    pub(super) fn live_sockets(&self, host: &Host) -> Vec<PathBuf> {
        let mut main_sockets = Vec::new();
        for root in self.root(host).into_iter().chain(self.fallback_roots(host)) {
            for address in self.sessions_under(&root) {
                if self.may_be_live(host, &address) {
                    main_sockets.push(self.socket(&address));
                }
            }
        }
        for inherited in self.inherited_sockets(host) {
            main_sockets.push(inherited.path);
        }
        let mut sockets = Vec::new();
        for socket in main_sockets {
            if let Some(side_socket) = self.side_socket(&socket) {
                sockets.push(side_socket);
            }
            sockets.push(socket);
        }
        sockets
    }

    fn may_be_live(&self, host: &Host, address: &Address) -> bool {
        if !self.leaves_sockets || address.name == DEFAULT {
            return true;
        }
        // A dead socket does not count, as it may be left over from a test's own `tmux -L name` of yesterday. Inside a
        // test no socket is probed, since the outer run would take that for an attempt on its caller's session.
        sandbox(host).is_none() && is_bound(&self.socket(address))
    }

    /// The root that the caller's environment leads to.
    pub(super) fn root(&self, host: &Host) -> Option<PathBuf> {
        if let Some(named) = path_variable(host, self.root_variable)
            && (!self.needs_existing_root || named.is_dir())
        {
            return Some(named);
        }
        let Some(in_home) = self.default_root.strip_prefix("~/") else {
            return Some(self.default_root.into());
        };
        match path_variable(host, "HOME") {
            Some(home) => Some(home.join(in_home)),
            None => Some(host.home()?.join(in_home)),
        }
    }

    /// The other roots that a test may reach: the default ones, if it drops the caller's variables, and the one that
    /// the variable names, if that folder is created later.
    pub(super) fn fallback_roots(&self, host: &Host) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        if self.needs_existing_root
            && let Some(named) = path_variable(host, self.root_variable)
        {
            roots.push(named);
        }
        match self.default_root.strip_prefix("~/") {
            Some(rest) => roots.extend(host.homes.iter().map(|home| home.join(rest))),
            None => roots.push(self.default_root.into()),
        }
        roots
    }

    pub(super) fn socket(&self, Address { root, name }: &Address) -> PathBuf {
        let template = if name == DEFAULT { self.default_socket } else { self.named_socket };
        root.join(with_user(template).replace("{name}", name))
    }

    /// Where the caller's environment leads for a session of this name.
    pub(super) fn socket_named(&self, host: &Host, name: &str) -> Option<PathBuf> {
        Some(self.socket(&Address::new(&self.root(host)?, name)))
    }

    pub(super) fn side_socket(&self, socket: &Path) -> Option<PathBuf> {
        let mut name = socket.file_stem()?.to_owned();
        name.push(self.side_socket_ending?);
        Some(socket.with_file_name(name))
    }

    /// The default session and the named ones that have left a trace, running or not.
    pub(super) fn sessions_under(&self, root: &Path) -> Vec<Address> {
        let before_name = self.named_socket.split("{name}").next().unwrap_or_default();
        let mut names = BTreeSet::from([DEFAULT.to_owned()]);
        if let Ok(entries) = root.join(with_user(before_name)).read_dir() {
            for entry in entries.flatten() {
                if let Ok(name) = entry.file_name().into_string() {
                    names.insert(name);
                }
            }
        }
        names.iter().map(|name| Address::new(root, name)).collect()
    }

    /// The sockets that the caller's variables lead to, strongest first.
    pub(super) fn inherited_sockets(&self, host: &Host) -> Vec<InheritedSocket> {
        let mut sockets = Vec::new();
        for &(variable, meaning) in self.session_variables {
            if let Some(value) = host.var(variable)
                && let Some(path) = self.socket_from_value(host, value, meaning)
            {
                sockets.push(InheritedSocket { variable, meaning, path });
            }
        }
        sockets
    }

    fn socket_from_value(&self, host: &Host, value: &OsStr, meaning: SessionVariable) -> Option<PathBuf> {
        match meaning {
            SessionVariable::Socket | SessionVariable::SideSocket => Some(host.cwd.join(value)),
            SessionVariable::SocketInFirstField => {
                let first = value.as_bytes().split(|byte| *byte == b',').next()?;
                if first.is_empty() { None } else { Some(host.cwd.join(OsStr::from_bytes(first))) }
            }
            SessionVariable::Name => {
                let name = value.to_str()?;
                if name.contains('/') { None } else { self.socket_named(host, name) }
            }
        }
    }

    pub(super) fn is_pane_variable(&self, name: &str) -> bool {
        self.pane_variables.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == *pattern,
        })
    }
}
