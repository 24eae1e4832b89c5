//! What a private `/tmp` must still show of the real one.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Access, Grant, Origin, Policy};
use crate::base::host::{self, Environment, Host};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::config::{Family, Gate};
use crate::model::{Layer, Layers};
use crate::sessions::{LiveSocket, tool_named};

/// `None` if a grant needs the real `/tmp` itself. `words` are those of the tests' commands.
///
/// Whole entries of `/tmp` are kept, since a project there may reach its neighbours by `..`.
pub fn needed_entries(
    grants: &[Grant],
    root: &Path,
    host: &Host,
    family: &Family,
    env: &Environment,
    words: &[OsString],
) -> Option<Vec<AnyPath>> {
    let tmp = Path::new("/tmp");
    let exists = |entry: &PathBuf| entry.symlink_metadata().is_ok();
    let granted =
        grants.iter().filter(|grant| grant.origin != Origin::TempFolder && grant.access != Access::Read);
    let granted = granted.filter_map(|grant| Some(grant.path_rule()?.base()));
    let mut entries = Vec::new();
    for path in granted.chain([root]).filter(|path| lies_in(path, tmp)) {
        entries.push(entry_of(path).filter(exists)?);
    }

    let mentioned = env.values().chain(words).flat_map(std::env::split_paths);
    // A gate looks on the tests' PATH, and then on the caller's.
    let search_path = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
    let programs = family.gates().into_iter().filter_map(|gate| match gate {
        Gate::Program { name, .. } => {
            host::which(name.as_ref(), search_path, root).or_else(|| host.which(name))
        }
        _ => None,
    });
    let paths = mentioned
        .chain(programs)
        .chain(linked_programs(env))
        .chain([host.exe.clone()])
        .chain(host.homes.iter().cloned());
    for path in paths.filter(|path| path.is_absolute()) {
        entries.extend([entry_of(&resolve(&path)), entry_of(&path)].into_iter().flatten().filter(exists));
    }
    entries.sort();
    entries.dedup();
    Some(entries.into_iter().map(AnyPath::from).collect())
}

impl Policy {
    /// The entries of the real `/tmp` that a private one shows under these layers.
    ///
    /// With the observer to block it, a stray call of screen or zellij is shown the live sessions, so that it is named.
    pub fn shown_in_tmp(&self, layers: Layers) -> Option<Vec<AnyPath>> {
        let mut entries = self.needed_in_tmp.clone()?;
        if layers.contains(Layer::Observer) {
            let is_looked_for =
                |live: &&LiveSocket| tool_named(&live.tool).is_some_and(|it| it.finds_sessions_by_looking());
            entries.extend(
                self.live_sockets
                    .iter()
                    .filter(is_looked_for)
                    .filter_map(|live| entry_of(&live.path))
                    .map(AnyPath::from),
            );
            entries.sort();
            entries.dedup();
        }
        Some(entries)
    }
}

fn entry_of(path: &Path) -> Option<PathBuf> {
    Some(Path::new("/tmp").join(path.strip_prefix("/tmp").ok()?.iter().next()?))
}

/// Where the links on PATH lead. The system's own folders are large, and have none into `/tmp`.
fn linked_programs(env: &Environment) -> impl Iterator<Item = PathBuf> {
    let search_path = if cfg!(target_os = "linux") { env.get(OsStr::new("PATH")) } else { None };
    let is_system = |folder: &Path| {
        ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/nix", "/mnt"].iter().any(|it| folder.starts_with(it))
    };
    let folders =
        search_path.into_iter().flat_map(std::env::split_paths).filter(move |folder| !is_system(folder));
    let entries = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.filter_map(|link| link.path().read_link().ok()).filter(|target| target.starts_with("/tmp"))
}
