//! Decides on calls that reach a server.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;

use super::attempt::{Address, Change};
use super::ledger::Offence;
use super::listeners::{
    Transport, {self},
};
use super::tracee::Tracee;
use super::{Answer, Judge};
use crate::base::paths::lies_in;
use crate::confine::{Touch, is_bound};
use crate::model::{Guard, Network};
use crate::policy::{SYSTEM_SOCKETS, allow_line, allow_path};

/// The test's own servers.
#[derive(Default)]
pub struct Memory {
    paths: HashSet<PathBuf>,
    inodes: HashSet<u64>,
    /// Looking up a port is slow, and a client may ask thousands of times.
    reached: HashSet<(Transport, SocketAddr)>,
    /// What there was when the first call came that could not be read. Only what is newer can be its work.
    before_unseen: Option<(SystemTime, HashSet<u64>)>,
}

impl Memory {
    pub fn has_bound(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    pub fn missed_a_call(&mut self) {
        // Files are stamped by a clock that lags.
        let now = || SystemTime::now() - Duration::from_millis(20);
        self.before_unseen.get_or_insert_with(|| (now(), listeners::all()));
    }

    /// Whether a process that could not be observed may have made this socket file.
    pub fn may_be_unseen_work(&self, path: &Path) -> bool {
        let is_new = |since| path.metadata().and_then(|file| file.modified()).is_ok_and(|made| made >= since);
        self.before_unseen.as_ref().is_some_and(|(since, _)| is_new(*since))
    }

    fn may_own(&self, inode: &u64) -> bool {
        self.inodes.contains(inode)
            || self.before_unseen.as_ref().is_some_and(|(_, old)| !old.contains(inode))
    }

    /// Servers bind under a temporary name, and then rename or link the socket or its folder.
    pub fn moved(&mut self, from: &Path, to: &Path) {
        let inside = self.paths.iter().filter_map(|path| path.strip_prefix(from).ok());
        let moved: Vec<PathBuf> = inside.map(|rest| to.iter().chain(rest).collect()).collect();
        self.paths.extend(moved);
    }
}

impl Judge {
    pub(super) fn on_bind(&mut self, tracee: Tracee, socket: i32, address: &Address) -> Answer {
        self.claim(tracee, socket);
        match address {
            Address::Path(path) => {
                let is_taken = path.symlink_metadata().is_ok();
                match self.on_change(tracee, path, Change::MakeFile) {
                    Answer::Proceed if !is_taken => drop(self.sockets.paths.insert(path.clone())),
                    Answer::Proceed => {}
                    Answer::Fail(Errno::EXIST) => return Answer::Fail(Errno::ADDRINUSE),
                    refused => return refused,
                }
            }
            Address::Abstract(name) => self.touch_socket(|| abstract_name(name)),
            Address::Internet(address)
                if address.port() != 0 && self.confinement.network != Network::Private =>
            {
                self.touch_socket(|| format!("port {}", address.port()));
            }
            Address::Internet(_) | Address::Other => {}
        }
        Answer::Proceed
    }

    pub(super) fn on_listen(&mut self, tracee: Tracee, socket: i32) -> Answer {
        self.claim(tracee, socket);
        self.subject.daemons.inspect(tracee.0);
        Answer::Proceed
    }

    pub(super) fn on_connect(&mut self, tracee: Tracee, socket: i32, addresses: &[Address]) -> Answer {
        let objection = addresses.iter().find_map(|address| match address {
            Address::Path(path) => self.on_socket_file(tracee, path),
            Address::Abstract(name) => self.on_abstract_socket(tracee, name),
            Address::Internet(address) => self.on_port(tracee, socket, *address),
            Address::Other => None,
        });
        objection.unwrap_or(Answer::Proceed)
    }

    fn on_socket_file(&mut self, tracee: Tracee, path: &Path) -> Option<Answer> {
        if lies_in(path, &self.subject.sandbox) || self.sockets.has_bound(path) {
            return None;
        }
        let policy = &self.confinement.policy;
        let spelled = policy.spell(path);
        let line = allow_path("sockets", &spelled);
        if policy.allows_socket(path) {
            self.touch_socket(|| spelled);
            return None;
        }
        if let Some(tool) = policy.live_session_at(path).filter(|_| !tracee.sees_elsewhere(path)) {
            let deed = format!("connect to your live {tool} session ({spelled})");
            let advice = match tool {
                crate::model::Tool::Tmux => "keep the sandbox's TMUX_TMPDIR, or use `labs = [\"tmux\"]`",
                crate::model::Tool::Herdr => {
                    "keep the sandbox's HOME and XDG_CONFIG_HOME, or use `labs = [\"herdr\"]`"
                }
            };
            return Some(self.block(tracee, Offence { guard: Guard::Session, deed, advice, line }));
        }
        let is_system = |socket: &&str| lies_in(path, &crate::base::paths::resolve(Path::new(socket)));
        let is_socket = path.metadata().is_ok_and(|file| file.file_type().is_socket());
        if !is_socket || SYSTEM_SOCKETS.iter().any(is_system) || tracee.sees_elsewhere(path) {
            return None;
        }
        if self.sockets.may_be_unseen_work(path) {
            return None;
        }
        if !is_bound(path) {
            return Some(Answer::Fail(Errno::CONNREFUSED));
        }
        let deed = format!("connect to {spelled}, a socket that is not its own");
        Some(self.block(tracee, Offence { guard: Guard::Session, deed, advice: OWN_SERVER, line }))
    }

    fn on_abstract_socket(&mut self, tracee: Tracee, name: &[u8]) -> Option<Answer> {
        let spelled = abstract_name(name);
        let as_path = Path::new("/").join(OsStr::from_bytes(spelled.as_bytes()));
        if self.confinement.policy.allowed_abstract_sockets.iter().any(|rule| rule.matches(&as_path)) {
            self.touch_socket(|| spelled);
            return None;
        }
        let holders = listeners::of_abstract(name);
        if holders.is_empty() || self.owns_any(&holders) || tracee.has_own_namespace("net") {
            return None;
        }
        if have_gone(&holders, &listeners::of_abstract(name)) {
            return None;
        }
        let deed = format!("connect to {spelled}, an abstract socket that is not its own");
        let line = allow_path("sockets", &spelled);
        Some(self.block(tracee, Offence { guard: Guard::Session, deed, advice: OWN_SERVER, line }))
    }

    fn on_port(&mut self, tracee: Tracee, socket: i32, address: SocketAddr) -> Option<Answer> {
        let address = listeners::on_this_machine(address)?;
        let (port, network) = (address.port(), self.confinement.network);
        let is_allowed = network == Network::Host || self.confinement.policy.allowed_ports.contains(&port);
        if network == Network::Private || (is_allowed && !self.confinement.record_touches) {
            return None;
        }
        let transport = Transport::named(&tracee.protocol(socket))?;
        if self.sockets.reached.contains(&(transport, address)) {
            return None;
        }
        let holders = listeners::of_port(transport, address);
        if holders.is_empty() || tracee.has_own_namespace("net") {
            return None;
        }
        if self.owns_any(&holders) {
            self.sockets.reached.insert((transport, address));
            return None;
        }
        if is_allowed {
            if port != 53 {
                self.touch_socket(|| format!("port {port}"));
            }
            return None;
        }
        // A TCP server of the test's own is known from its `listen`, so no search can have missed it.
        if transport == Transport::Udp && have_gone(&holders, &listeners::of_port(transport, address)) {
            return None;
        }
        let deed = format!("connect to {address}, a server that is not its own");
        let line = allow_line("ports", i64::from(port));
        Some(self.block(tracee, Offence { guard: Guard::Network, deed, advice: OWN_SERVER, line }))
    }

    fn claim(&mut self, tracee: Tracee, socket: i32) {
        match tracee.descriptor_link(socket) {
            Ok(link) => self.sockets.inodes.extend(listeners::inode_of(&link)),
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                self.cannot_observe(tracee, "forbids reading its memory");
            }
            Err(_) => {}
        }
    }

    /// A datagram socket gets its port without a `bind`, so the test's descriptors are searched too.
    fn owns_any(&self, inodes: &[u64]) -> bool {
        inodes.iter().any(|inode| self.sockets.may_own(inode)) || listeners::is_held_by_test(inodes)
    }

    fn touch_socket(&mut self, name: impl FnOnce() -> String) {
        if self.confinement.record_touches {
            self.ledger.touch(name(), Touch::Change);
        }
    }
}

const OWN_SERVER: &str = "start a server of the test's own";

/// A socket that the test closed during the search for its owner has none.
fn have_gone(holders: &[u64], now: &[u64]) -> bool {
    !holders.iter().any(|inode| now.contains(inode))
}

fn abstract_name(name: &[u8]) -> String {
    format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0').replace('\0', "@"))
}
