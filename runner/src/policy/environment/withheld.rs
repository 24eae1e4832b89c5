//! The caller's variables that a family's tests go without, though nobody has asked for that.

use std::collections::BTreeSet;
use std::path::Path;

use super::FamilyEnvironment;
use crate::base::host::Host;
use crate::config::Family;
use crate::model::variables::NameSet;

/// The variables of a live session are what tripline is there to withhold. The last three are the shell's own.
const ALWAYS_ON_PURPOSE: [&str; 10] =
    ["TMUX", "TMUX_*", "HERDR_*", "STY", "WINDOW", "ZELLIJ", "ZELLIJ_*", "_", "SHLVL", "OLDPWD"];

/// An empty variable is left out, since a test would skip with it too.
pub fn withheld_by_default(host: &Host, family: &Family) -> BTreeSet<String> {
    let mut on_purpose = Vec::from(ALWAYS_ON_PURPOSE.map(String::from));
    on_purpose.extend(family.env.pass.iter().filter_map(|glob| glob.strip_prefix('!')).map(String::from));
    let on_purpose = NameSet::new(&on_purpose).unwrap_or_default();
    let given = FamilyEnvironment::new(host, family).preview(&host.cwd, Path::new("/dev/null"), &[]);
    let mut names = BTreeSet::new();
    for (name, value) in &host.env {
        if !value.is_empty() && given.get(name).is_none() && !on_purpose.contains(name) {
            names.insert(name.to_string_lossy().into_owned());
        }
    }
    names
}
