//! Sorts the caller's variables and files by what a trial may do with them.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::base::host::Host;
use crate::base::paths::{entries_of, lies_in, resolve};
use crate::engine::FamilySetup;
use crate::model::Zone;
use crate::model::variables::{DIRECTORIES, FOLDERS, may_be_shared};
use crate::policy::environment::VariableSource;
use crate::policy::protected::Standing;
use crate::policy::{Decision, HomeLayout, Policy, environment};

/// These lead to something live, whatever their value looks like.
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
const THIS_MACHINE: &[&str] = &["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

#[derive(Debug, Default)]
pub struct Suspects {
    /// What the test does not get, or gets with another value.
    pub dropped: Vec<String>,
    /// Those of them that lead to a live session or to the real home.
    pub dangerous: Vec<String>,
    /// Variables that lead to folders of the real home, which a test gets only on request.
    pub toolchain_homes: Vec<String>,
    /// HOME and its kin, which lead into the sandbox instead.
    pub folders: Vec<String>,
    /// What the test gets from the caller.
    pub inherited: Vec<String>,
    pub secrets: Vec<PathBuf>,
    /// With its secrets, the test could then act on any remote service.
    pub has_open_network: bool,
    /// What the real home holds and the test's lacks, relative to it.
    pub in_home: Vec<PathBuf>,
}

impl Suspects {
    pub fn sort(host: &Host, setup: &FamilySetup) -> Self {
        let (profile, policy) = (&setup.profile, setup.policy());
        let secrets = policy.hidden_secrets().iter().map(|secret| secret.path.to_path_buf()).collect();
        let has_open_network = policy.leaves_remote_hosts_open();
        let mut in_home = unshared(host, &profile.home);
        // Sharing a secret opens it.
        let is_secret = |path: &PathBuf| {
            host.home().is_some_and(|it| policy.secret_at(&resolve(&it.join(path))).is_some())
        };
        in_home.retain(|path| !(has_open_network && is_secret(path)));
        let mut suspects = Self { secrets, has_open_network, in_home, ..Self::default() };
        for (name, value) in &host.env {
            // A name is passed on as a glob, so it must not look like one.
            let Some(text) =
                name.to_str().filter(|name| !name.contains(['*', '?', '[', ']', '{', '}', '\\', '!']))
            else {
                continue;
            };
            let source = setup.preview.source_of(name);
            let is_inherited = matches!(source, Some(VariableSource::Kept | VariableSource::Passed));
            // Passing the caller's value would change nothing for these.
            let is_settled = source > Some(VariableSource::Passed)
                || (source == Some(VariableSource::Default) && setup.preview.get(name) == Some(value));
            let list = match text {
                _ if is_settled || text.starts_with("TRIPLINE_") => continue,
                "PATH" | "PWD" | "OLDPWD" | "_" | "TRIPLINE" => continue,
                _ if is_inherited => &mut suspects.inherited,
                _ if (text == "HOME" || text.starts_with("XDG_"))
                    && DIRECTORIES.iter().any(|(it, _)| *it == text) =>
                {
                    &mut suspects.folders
                }
                _ if is_dangerous(text, &value.to_string_lossy(), policy) => &mut suspects.dangerous,
                _ => &mut suspects.dropped,
            };
            list.push(text.to_owned());
        }
        let homes = environment::homes_on_request(host).into_iter();
        suspects.toolchain_homes =
            homes.map(|(name, _)| name.to_owned()).filter(|name| setup.preview.get(name).is_none()).collect();
        suspects
    }
}

fn unshared(host: &Host, layout: &HomeLayout) -> Vec<PathBuf> {
    let Some(home) = host.home() else { return Vec::new() };
    let own = FOLDERS.iter().filter_map(|folder| Path::new(folder).strip_prefix("h").ok());
    let entries = own.flat_map(|folder| entries_of(&home.join(folder)));
    let is_linked = |entry: &PathBuf| layout.link_targets().any(|target| target == entry);
    let relative =
        entries.filter(|it| !is_linked(it)).filter_map(|it| Some(it.strip_prefix(home).ok()?.to_owned()));
    let mut paths: Vec<PathBuf> = relative.filter(|path| may_be_shared(path)).collect();
    paths.sort();
    paths
}

fn is_dangerous(name: &str, value: &str, policy: &Policy) -> bool {
    let leads_out = |piece: &str| {
        let path = resolve(Path::new(piece));
        matches!(
            policy.decide_write(&path, |_| Standing::Tracked),
            Decision::Refused(Zone::Home | Zone::Repository)
        ) || policy.live_sockets.iter().any(|live| lies_in(&live.path, &path))
            || lies_in(&path, &resolve(Path::new("/var/run")))
            || path.metadata().is_ok_and(|found| found.file_type().is_socket())
    };
    let mut pieces = value.split([':', ',', ';', '=', ' ']).chain([value]);
    LIVE.contains(&name)
        || name.ends_with("_PID")
        || THIS_MACHINE.iter().any(|host| value.contains(host))
        || pieces.any(|piece| {
            piece.starts_with('~') || (piece.starts_with('/') && !piece.starts_with("//") && leads_out(piece))
        })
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
