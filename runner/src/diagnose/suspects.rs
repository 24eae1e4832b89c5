//! Sorts the caller's variables and files by what a trial may do with them.

use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::base::host::Host;
use crate::base::paths::{entries_of, lies_in, resolve};
use crate::engine::FamilyRuntime;
use crate::model::Zone;
use crate::model::variables::{DIRECTORIES, FOLDERS, may_be_shared};
use crate::policy::environment::VariableSource;
use crate::policy::ownership::PathStatus;
use crate::policy::{Decision, HomeLayout, Policy, environment};

/// These variables lead to something live, whatever their value looks like.
const LIVE: &[&str] = &[
    "TMUX",
    "STY",
    "ZELLIJ_SESSION_NAME",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DOCKER_HOST",
    "DBUS_SESSION_BUS_ADDRESS",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
];
/// A value with one of these in it may name a server of the user's.
const THIS_MACHINE: &[&str] = &["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

/// No trial changes these variables, which tripline or the shell sets anew.
const NEVER_TRIED: &[&str] = &["PATH", "PWD", "OLDPWD", "_", "TRIPLINE"];

/// What differs between the caller's surroundings and the test's. The lists of strings hold names of variables.
#[derive(Debug, Default)]
pub struct Suspects {
    /// The test does not get these, or gets another value, and restoring them is harmless.
    pub dropped: Vec<String>,
    /// These are dropped too, but lead to a live session or to the real home.
    pub dangerous: Vec<String>,
    /// These lead to folders of the real home, which a test gets only on request.
    pub toolchain_homes: Vec<String>,
    /// Whether the test gets the user's CARGO_HOME unasked.
    pub has_default_cargo_home: bool,
    /// HOME and the XDG variables, which lead into the sandbox instead.
    pub folders: Vec<String>,
    /// The test gets these from the caller.
    pub inherited: Vec<String>,
    /// The secrets that are hidden from the test.
    pub secrets: Vec<PathBuf>,
    /// Whether the test may reach remote hosts. With the secrets, it could then act on any remote service.
    pub has_open_network: bool,
    /// What the real home holds and the test's lacks, relative to the home.
    pub in_home: Vec<PathBuf>,
}

impl Suspects {
    pub fn sort(host: &Host, runtime: &FamilyRuntime) -> Self {
        let policy = runtime.policy();
        let mut suspects = Self {
            secrets: policy.hidden_secrets().iter().map(|secret| secret.path.to_path_buf()).collect(),
            has_open_network: policy.leaves_remote_hosts_open(),
            in_home: unshared_in_home(host, &runtime.profile.home),
            has_default_cargo_home: runtime.profile.environment.default_cargo_home().is_some(),
            ..Self::default()
        };
        // Sharing a secret opens it.
        if suspects.has_open_network
            && let Some(home) = host.home()
        {
            suspects.in_home.retain(|path| policy.secret_at(&resolve(&home.join(path))).is_none());
        }
        for (name, value) in &host.env {
            suspects.add_variable(name, value, runtime);
        }
        for (name, _) in environment::homes_on_request(host) {
            if runtime.preview.get(name).is_none() {
                suspects.toolchain_homes.push(name.to_owned());
            }
        }
        suspects
    }

    /// Puts one of the caller's variables in its list, if a trial can change it.
    fn add_variable(&mut self, name: &OsStr, value: &OsStr, runtime: &FamilyRuntime) {
        let Some(name) = name.to_str() else { return };
        // A name is passed on as a glob, so it must not look like one.
        let looks_like_glob = name.contains(['*', '?', '[', ']', '{', '}', '\\', '!']);
        if looks_like_glob || NEVER_TRIED.contains(&name) || name.starts_with("TRIPLINE_") {
            return;
        }
        let source = runtime.preview.source_of(name);
        // In these two cases, passing the caller's value would change nothing.
        let is_overridden = source > Some(VariableSource::Passed);
        let is_same = source == Some(VariableSource::Default) && runtime.preview.get(name) == Some(value);
        if is_overridden || is_same {
            return;
        }
        let list = if matches!(source, Some(VariableSource::Kept | VariableSource::Passed)) {
            &mut self.inherited
        } else if is_home_variable(name) {
            &mut self.folders
        } else if is_dangerous(name, &value.to_string_lossy(), runtime.policy()) {
            &mut self.dangerous
        } else {
            &mut self.dropped
        };
        list.push(name.to_owned());
    }
}

fn is_home_variable(name: &str) -> bool {
    (name == "HOME" || name.starts_with("XDG_")) && DIRECTORIES.iter().any(|(variable, _)| *variable == name)
}

/// The entries of the real home, and of its folders that a sandbox has too, which could be shared and are not.
fn unshared_in_home(host: &Host, layout: &HomeLayout) -> Vec<PathBuf> {
    let Some(home) = host.home() else { return Vec::new() };
    let mut paths = Vec::new();
    for folder in FOLDERS.iter() {
        // A sandbox's home is its folder `h`.
        let Ok(folder) = Path::new(folder).strip_prefix("h") else { continue };
        for entry in entries_of(&home.join(folder)) {
            let is_shared = layout.shared().any(|target| target == entry);
            if !is_shared
                && let Ok(path) = entry.strip_prefix(home)
                && may_be_shared(path)
            {
                paths.push(path.to_owned());
            }
        }
    }
    paths.sort();
    paths
}

/// Whether a test with this variable could reach a live session, a local server or the real home.
fn is_dangerous(name: &str, value: &str, policy: &Policy) -> bool {
    if LIVE.contains(&name) || name.ends_with("_PID") || THIS_MACHINE.iter().any(|host| value.contains(host))
    {
        return true;
    }
    // A path may be the whole value, or a piece of a list or of an address.
    for piece in value.split([':', ',', ';', '=', ' ']).chain([value]) {
        // Two slashes are what follows the scheme of a URL.
        let is_absolute = piece.starts_with('/') && !piece.starts_with("//");
        if piece.starts_with('~') || (is_absolute && is_dangerous_path(Path::new(piece), policy)) {
            return true;
        }
    }
    false
}

fn is_dangerous_path(path: &Path, policy: &Policy) -> bool {
    let path = resolve(path);
    let decision = policy.decide_write(&path, |_| PathStatus::Tracked);
    matches!(decision, Decision::Refused(Zone::Home | Zone::Repository | Zone::OtherWorkTree))
        || policy.live_sockets.iter().any(|socket| lies_in(&socket.path, &path))
        || lies_in(&path, &resolve(Path::new("/var/run")))
        || path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sessions::LiveSocket;

    #[test]
    fn a_variable_is_dangerous_by_where_it_leads() {
        let live_sockets = vec![LiveSocket { tool: "tmux".into(), path: "/no/tmp/tmux-1/default".into() }];
        let policy = Policy { homes: vec!["/no/home".into()], live_sockets, ..Policy::default() };
        for (name, value, expected) in [
            ("CLAUDE_CONFIG_DIR", "/no/home/.claude", true),
            ("TMUX_TMPDIR", "/no/tmp", true),
            ("X", "unix:path=/no/tmp/tmux-1/default,1,0", true),
            ("DATABASE_URL", "postgres://localhost/dev", true),
            ("HERDR_SESSION", "work", false),
            ("FM_STATE_OVERRIDE", "/no/such/place", false),
            ("API", "https://example.org/x", false),
        ] {
            assert_eq!(is_dangerous(name, value, &policy), expected, "{name}");
        }
    }
}
