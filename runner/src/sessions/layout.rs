//! The sessions of a tool that has a default one: where their sockets are, and which variables lead to them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Address, DEFAULT, path_variable, sandbox, with_user};
use crate::base::host::Host;
use crate::sys::socket::is_bound;
use crate::sys::wait::Deadline;

/// The ids of a running server's panes, or `None` where this host has no means to ask. It only reads.
pub type PaneProbe = fn(&Host, &Path, Deadline) -> io::Result<Option<BTreeSet<String>>>;

pub struct SocketLayout {
    /// Names the folder that the tool keeps its sessions under: its root.
    pub root_variable: &'static str,
    /// The tool passes over a root that is no folder.
    pub needs_existing_root: bool,
    /// The root without that variable. `~` is a home.
    pub usual_root: &'static str,
    /// Below the root. `{uid}` is the user's id, and `{name}` the session's name.
    pub default_socket: &'static str,
    pub named_socket: &'static str,
    /// Takes the place of a socket's extension, for a second one that leads into the same session.
    pub side_socket_ending: Option<&'static str>,
    /// A stopped server leaves its socket behind.
    pub leaves_sockets: bool,
    /// The variables that lead to a session, in the order of their rank.
    pub session_variables: &'static [(&'static str, SessionVariable)],
    /// What the tool sets in its panes, or is steered by. A trailing `*` matches any ending.
    pub pane_variables: &'static [&'static str],

    pub panes: PaneProbe,
}

/// What a variable's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SessionVariable {
    Socket,
    /// A socket, and after a comma other things.
    SocketFirst,
    /// A socket that cannot be probed.
    SideSocket,
    Name,
}

impl SocketLayout {
    /// Where the caller's sessions are, or would be.
    pub(super) fn live_sockets(&self, host: &Host) -> Vec<PathBuf> {
        // A socket that is left over does not count, as it may be that of a test's own `-L name` of yesterday.
        // Inside a test none is asked, since that would be an attempt on the outer caller's session.
        let may_be_live = |address: &Address| {
            !self.leaves_sockets
                || address.name == DEFAULT
                || (sandbox(host).is_none() && is_bound(&self.socket(address)))
        };
        let roots = self.root(host).into_iter().chain(self.fallback_roots(host));
        let sessions = roots.flat_map(|root| self.sessions_under(&root)).filter(may_be_live);
        let inherited = self.inherited_sockets(host).into_iter().map(|(.., socket)| socket);
        let sockets = sessions.map(|address| self.socket(&address)).chain(inherited);
        sockets.flat_map(|socket| self.side_socket(&socket).into_iter().chain([socket])).collect()
    }

    /// The root that the caller's environment leads to.
    pub(super) fn root(&self, host: &Host) -> Option<PathBuf> {
        let named =
            path_variable(host, self.root_variable).filter(|root| !self.needs_existing_root || root.is_dir());
        named.or_else(|| match self.usual_root.strip_prefix("~/") {
            Some(rest) => {
                Some(path_variable(host, "HOME").or_else(|| host.home().map(Path::to_owned))?.join(rest))
            }
            None => Some(self.usual_root.into()),
        })
    }

    /// The roots that a test finds once it has lost that environment, and one that may yet come to exist.
    pub(super) fn fallback_roots(&self, host: &Host) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        if self.needs_existing_root {
            roots.extend(path_variable(host, self.root_variable));
        }
        match self.usual_root.strip_prefix("~/") {
            Some(rest) => roots.extend(host.homes.iter().map(|home| home.join(rest))),
            None => roots.push(self.usual_root.into()),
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
        let folder = root.join(with_user(self.named_socket.split("{name}").next().unwrap_or_default()));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let names: BTreeSet<String> = names.chain([DEFAULT.to_owned()]).collect();
        names.iter().map(|name| Address::new(root, name)).collect()
    }

    /// The sockets that the caller's variables lead to, each with its variable.
    pub(super) fn inherited_sockets(&self, host: &Host) -> Vec<(&'static str, SessionVariable, PathBuf)> {
        let socket = |value: &OsStr, meaning| match meaning {
            SessionVariable::Socket | SessionVariable::SideSocket => Some(host.cwd.join(value)),
            SessionVariable::SocketFirst => {
                let first =
                    value.as_bytes().split(|byte| *byte == b',').next().filter(|it| !it.is_empty())?;
                Some(host.cwd.join(OsStr::from_bytes(first)))
            }
            SessionVariable::Name => {
                let name = value.to_str().filter(|name| !name.contains('/'))?;
                self.socket_named(host, name)
            }
        };
        let variables = self.session_variables.iter();
        variables
            .filter_map(|&(name, meaning)| Some((name, meaning, socket(host.var(name)?, meaning)?)))
            .collect()
    }

    pub(super) fn is_pane_variable(&self, name: &str) -> bool {
        self.pane_variables
            .iter()
            .any(|it| it.strip_suffix('*').map_or(name == *it, |start| name.starts_with(start)))
    }
}
