//! Keeps `fakeroot` and `ssh` working in a user namespace.
//!
//! The namespace knows one user and one group. So `chown` or `setuid` to any other fails with an unusual error, and
//! root's files seem to belong to nobody.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::policy::PathRule;

const SSH_FOLDER: &str = "/etc/ssh";
/// The id that tells `chown` to leave the user or the group as it is.
pub const UNCHANGED: u32 = u32::MAX;

/// The caller's id and groups, in a worker that has a user namespace. The last group is the one that it maps.
static CALLER: OnceLock<(u32, Vec<u32>)> = OnceLock::new();

/// Notes the caller's user and groups. Call this before the namespace hides them.
pub fn remember_caller() {
    let mut groups = rustix::process::getgroups().unwrap_or_default();
    groups.push(rustix::process::getegid());
    let groups = groups.into_iter().map(|group| group.as_raw()).collect();
    CALLER.get_or_init(|| (rustix::process::geteuid().as_raw(), groups));
}

/// The one user and the one group that the worker's user namespace knows, if it has such a namespace.
pub fn mapped_ids() -> Option<(u32, u32)> {
    let (user, groups) = CALLER.get()?;
    Some((*user, *groups.last()?))
}

/// Whether a `chown` to this group fails with EINVAL here.
pub fn is_unmapped_group(group: u32) -> bool {
    group != UNCHANGED && mapped_ids().is_some_and(|(_, mapped)| group != mapped)
}

/// Whether a `chown` to this user and group fails with EINVAL here, and with EPERM outside the namespace.
/// `fakeroot` forgives only EPERM.
pub fn is_foreign_owner(user: u32, group: u32) -> bool {
    let Some((own_user, own_groups)) = CALLER.get() else { return false };
    let is_other_user = user != UNCHANGED && user != *own_user;
    let is_other_group = group != UNCHANGED && !own_groups.contains(&group);
    is_other_user || is_other_group
}

/// Covers each file that ssh's configuration includes with a copy in `folder`, and returns the covered paths.
///
/// ssh refuses an included file that is neither root's nor the user's.
pub fn adopt_ssh_includes(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut covered = BTreeSet::new();
    if CALLER.get().is_none() {
        return Ok(covered);
    }
    let mut pending = included_by(&fs::read(Path::new(SSH_FOLDER).join("ssh_config")).unwrap_or_default());
    while let Some(file) = pending.pop() {
        let Ok(content) = fs::read(&file) else { continue };
        if !covered.insert(file.clone()) {
            continue;
        }
        let copy = folder.join(covered.len().to_string());
        fs::create_dir_all(folder)?;
        fs::write(&copy, &content)?;
        rustix::mount::mount_bind(&copy, &file)?;
        pending.extend(included_by(&content));
    }
    Ok(covered)
}

/// The files that the `Include` lines of an ssh configuration name.
fn included_by(config: &[u8]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in String::from_utf8_lossy(config).lines() {
        let Some((keyword, words)) = line.trim_start().split_once([' ', '\t', '=']) else { continue };
        if !keyword.eq_ignore_ascii_case("include") {
            continue;
        }
        for glob in shlex::split(words.trim_start_matches([' ', '='])).unwrap_or_default() {
            if let Ok(rule) = PathRule::parse(&glob, &Host::default(), Path::new(SSH_FOLDER)) {
                files.extend(rule.present_matches().iter().map(|path| resolve(path)));
            }
        }
    }
    files.retain(|path| path.is_file());
    files
}
