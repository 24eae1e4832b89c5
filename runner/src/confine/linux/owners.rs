//! A user namespace knows one user and one group. This keeps the two usual victims of that working.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::policy::PathRule;

const SSH_FOLDER: &str = "/etc/ssh";

/// The caller's id and groups, in a worker that has a user namespace.
static CALLER: OnceLock<(u32, Vec<u32>)> = OnceLock::new();

/// Call it before the namespace hides them.
pub fn remember_caller() {
    let groups =
        rustix::process::getgroups().unwrap_or_default().into_iter().chain([rustix::process::getegid()]);
    CALLER
        .get_or_init(|| (rustix::process::geteuid().as_raw(), groups.map(|group| group.as_raw()).collect()));
}

/// Whether giving a file to these fails with EINVAL here, and with EPERM outside. `fakeroot` forgives only that.
pub fn is_out_of_reach(user: u32, group: u32) -> bool {
    CALLER.get().is_some_and(|(own, groups)| {
        ![u32::MAX, *own].contains(&user) || (group != u32::MAX && !groups.contains(&group))
    })
}

/// ssh refuses an included file that is neither root's nor the user's. Covers each with a copy in `folder`, and gives
/// the paths that it covered.
pub fn adopt_ssh_includes(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut covered = BTreeSet::new();
    if CALLER.get().is_none() {
        return Ok(covered);
    }
    let mut ahead = included_by(&fs::read(Path::new(SSH_FOLDER).join("ssh_config")).unwrap_or_default());
    while let Some(file) = ahead.pop() {
        let Ok(content) = fs::read(&file) else { continue };
        if !covered.insert(file.clone()) {
            continue;
        }
        let copy = folder.join(covered.len().to_string());
        fs::create_dir_all(folder).and_then(|()| fs::write(&copy, &content))?;
        rustix::mount::mount_bind(&copy, &file)?;
        ahead.extend(included_by(&content));
    }
    Ok(covered)
}

fn included_by(config: &[u8]) -> Vec<PathBuf> {
    let config = String::from_utf8_lossy(config);
    let lines = config.lines().filter_map(|line| line.trim_start().split_once([' ', '\t', '=']));
    let includes = lines.filter(|(keyword, _)| keyword.eq_ignore_ascii_case("include"));
    let globs = includes
        .flat_map(|(_, words)| shlex::split(words.trim_start_matches([' ', '='])).unwrap_or_default());
    let rules = globs.filter_map(|glob| PathRule::parse(&glob, &Host::default(), Path::new(SSH_FOLDER)).ok());
    rules.flat_map(|rule| rule.present_matches()).map(|it| resolve(&it)).filter(|it| it.is_file()).collect()
}
