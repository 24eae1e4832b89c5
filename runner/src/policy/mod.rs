//! What a test may touch. Every layer is derived from this one value.

mod build;
pub mod environment;
mod path_rule;
pub mod protected;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::build::Surroundings;
pub use self::path_rule::PathRule;
use crate::base::paths::{AnyPath, lies_in};
use crate::model::{Layer, Layers, Tool};

/// Name service and logging, which the C library reaches on its own.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "for the layers"))]
pub const SYSTEM_SOCKETS: &[&str] = &[
    "/dev/log",
    "/run/nscd",
    "/run/nslcd",
    "/run/avahi-daemon",
    "/run/systemd/journal",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/samba/winbindd",
    "/var/lib/sss/pipes",
    "/var/run/nscd",
];

/// All paths are absolute, with symlinks resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The registry's folder, which advice spells paths against.
    pub root: AnyPath,
    pub homes: Vec<AnyPath>,
    /// The shared temp directories.
    pub temp: Vec<AnyPath>,
    /// Holds every test's sandbox, so no test owns all of it.
    pub run_directory: AnyPath,
    /// Build and coverage folders, and a project that is in no repository.
    pub free: Vec<AnyPath>,
    pub checkout: Option<Checkout>,
    /// The registry's `protect.paths`, which may lie where tests could otherwise write.
    pub protected: Vec<AnyPath>,
    /// Tools' own caches and locks: an attempt to write one fails, and is no finding.
    pub caches: Vec<AnyPath>,
    /// Where the caller's sessions are, or would be.
    pub live_sockets: Vec<(Tool, AnyPath)>,
    pub allowed_writes: Vec<PathRule>,
    pub allowed_sockets: Vec<PathRule>,
    pub allowed_abstract_sockets: Vec<PathRule>,
    pub allowed_ports: Vec<u16>,
    /// The entries of `/tmp` that a private one must still show, or `None` where tests need the real one.
    pub needed_in_tmp: Option<Vec<AnyPath>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub root: AnyPath,
    /// The work tree's own, and the one that it shares with other work trees.
    pub git_directories: Vec<AnyPath>,
    /// A file that lists what tests must leave as it is, as `guard::checkout` writes it.
    pub protected_list: AnyPath,
}

/// Whose a path is. The innermost folder decides: a home may lie in `/tmp`, and a checkout in a home.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Free,
    Devices,
    Checkout,
    Git,
    Home,
    Protected,
    OtherSandboxes,
    Elsewhere,
}

impl Policy {
    pub fn zone(&self, path: &Path) -> Zone {
        if self.allowed_writes.iter().any(|rule| rule.matches(path)) {
            return Zone::Free;
        }
        fn each(folders: &[AnyPath], zone: Zone) -> impl Iterator<Item = (&Path, Zone)> {
            folders.iter().map(move |folder| (&**folder, zone))
        }
        let checkout = self.checkout.iter().flat_map(|checkout| {
            [(&*checkout.root, Zone::Checkout)].into_iter().chain(each(&checkout.git_directories, Zone::Git))
        });
        // Of two equal folders, the later one counts.
        each(&self.homes, Zone::Home)
            .chain([(&*self.run_directory, Zone::OtherSandboxes), (Path::new("/dev"), Zone::Devices)])
            .chain(each(&self.temp, Zone::Free))
            .chain(each(&self.free, Zone::Free))
            .chain(each(&self.protected, Zone::Protected))
            .chain(checkout)
            .filter(|(folder, _)| lies_in(path, folder))
            .max_by_key(|(folder, _)| folder.as_os_str().len())
            .map_or(Zone::Elsewhere, |(_, zone)| zone)
    }

    /// The folders that a layer which knows no finer rules must leave writable.
    ///
    /// With the observer to keep the finer ones, that includes the folder around an allowed path, without which
    /// a test could not remove that path and make it again.
    pub fn writable_folders(&self, layers: Layers) -> Vec<PathBuf> {
        let checkout = self.checkout.iter().flat_map(|it| it.git_directories.iter().chain([&it.root]));
        let named = self.temp.iter().chain(&self.free).chain([&self.run_directory]).chain(checkout);
        let reach = if layers.contains(Layer::Observer) { PathRule::folder_around } else { PathRule::base };
        let paths = named.map(|path| &**path).chain(self.allowed_writes.iter().map(reach));
        let mut folders: Vec<PathBuf> =
            paths.filter_map(|path| path.ancestors().find(|it| it.is_dir())).map(Path::to_owned).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// Whether moving this folder would take something that is guarded with it.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "for the layers"))]
    pub fn holds_guarded(&self, folder: &Path) -> bool {
        let checkout = self.checkout.iter().flat_map(|it| it.git_directories.iter().chain([&it.root]));
        let mut guarded = self.homes.iter().chain(&self.protected).chain(checkout);
        guarded.any(|path| lies_in(path, folder) && self.zone(path) != Zone::Free)
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "for the layers"))]
    pub fn is_cache(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        // By prefix, for the journals and temporary files beside a cache file.
        is_bytecode_cache(path)
            || self.caches.iter().any(|cache| name.starts_with(cache.as_os_str().as_encoded_bytes()))
    }

    /// The tool whose well-known socket this is, unless the family may use it.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "for the layers"))]
    pub fn live_session_at(&self, path: &Path) -> Option<Tool> {
        let (tool, _) =
            self.live_sockets.iter().find(|(_, socket)| socket.as_os_str() == path.as_os_str())?;
        (!self.allows_socket(path)).then_some(*tool)
    }

    /// Whether the family may use a live session of the tool with this name.
    pub fn allows_session_of(&self, name: &str) -> bool {
        self.live_sockets.iter().any(|(tool, socket)| tool.name() == name && self.allows_socket(socket))
    }

    pub fn allows_socket(&self, path: &Path) -> bool {
        self.allowed_sockets.iter().any(|rule| rule.matches(path))
    }

    /// A path as the registry would spell it.
    pub fn spell(&self, path: &Path) -> String {
        let inner_home = |home: &&AnyPath| home.parent().is_some() && lies_in(path, home);
        match (self.homes.first().filter(inner_home), path.strip_prefix(&self.root)) {
            (home, Ok(relative))
                if self.root.parent().is_some() && home.is_none_or(|home| !lies_in(home, &self.root)) =>
            {
                if relative.as_os_str().is_empty() {
                    ".".to_owned()
                } else {
                    relative.display().to_string()
                }
            }
            (Some(home), _) => {
                Path::new("~").join(path.strip_prefix(home).unwrap_or(path)).display().to_string()
            }
            _ => path.display().to_string(),
        }
    }
}

pub fn is_bytecode_cache(path: &Path) -> bool {
    path.iter().any(|name| name == "__pycache__")
}

/// The registry line that allows one more thing.
pub fn allow_line(key: &str, value: impl Into<toml::Value>) -> String {
    format!("`allow = {{ {key} = [{}] }}`", value.into())
}

/// The registry line that allows this one path, whatever signs its name holds.
pub fn allow_path(key: &str, spelled: &str) -> String {
    allow_line(key, globset::escape(spelled).replace('\\', r"[\]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(home: &str) -> Policy {
        let root = Path::new(home).join("app");
        Policy {
            root: root.clone().into(),
            homes: vec![home.into()],
            temp: vec!["/tmp".into()],
            run_directory: "/tmp/tl1".into(),
            free: vec![root.join("target").into()],
            checkout: Some(Checkout {
                git_directories: vec![root.join(".git").into()],
                root: root.clone().into(),
                protected_list: AnyPath::default(),
            }),
            allowed_writes: vec![PathRule::new(root.join("snap"), "**/*.txt").unwrap()],
            ..Policy::default()
        }
    }

    #[test]
    fn the_innermost_folder_decides() {
        for (path, zone) in [
            ("/tmp/x", Zone::Free),
            ("/tmpx", Zone::Elsewhere),
            ("/dev/null", Zone::Devices),
            ("/tmp/tl1/2/h", Zone::OtherSandboxes),
            ("/tmp/me/.zshrc", Zone::Home),
            ("/tmp/me/app/a", Zone::Checkout),
            ("/tmp/me/app/.git/config", Zone::Git),
            ("/tmp/me/app/.github", Zone::Checkout),
            ("/tmp/me/app/target/x", Zone::Free),
            ("/tmp/me/app/snap/a/b.txt", Zone::Free),
            ("/tmp/me/app/snap/a/b.rs", Zone::Checkout),
        ] {
            assert_eq!(policy("/tmp/me").zone(Path::new(path)), zone, "{path}");
        }
        assert_eq!(policy("/tmp").zone(Path::new("/tmp/x")), Zone::Free);
    }

    #[test]
    fn sandboxes_are_writable_wherever_they_are() {
        let scratch = tempfile::tempdir().unwrap();
        let policy = Policy { run_directory: scratch.path().into(), ..Policy::default() };
        assert_eq!(policy.writable_folders(Layers::ALL), [scratch.path()]);
    }

    #[test]
    fn advice_spells_paths_as_the_registry_does() {
        let spell = |path: &str| policy("/home/me").spell(Path::new(path));
        assert_eq!([spell("/home/me/app/a"), spell("/home/me/.x"), spell("/etc/x")], ["a", "~/.x", "/etc/x"]);
        assert_eq!(allow_line("ports", 80), "`allow = { ports = [80] }`");
    }
}
