//! Scripts that somebody starts by hand: the files that need lines, so that each script meets them before it acts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::interpreter::interpreter_of;
use super::keys::{SYNTAX, ScriptSettings};
use super::sourcing::first_helper;
use crate::base::text::some_of;
use crate::config::{Family, Registry};
use crate::kinds::entry_points::{EntryPlan, EntryPoint};
use crate::kinds::strays::is_in_other_repository;

/// The languages for which there are lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScriptLanguage {
    Shell,
    Python,
}

impl ScriptLanguage {
    /// By the file's `#!` line, or else its extension.
    pub fn of_file(file: &Path) -> Option<Self> {
        Self::of_program(&interpreter_of(file)?)
    }

    fn of_program(program: &Path) -> Option<Self> {
        match program.file_name()?.to_str()? {
            "sh" | "bash" | "dash" => Some(Self::Shell),
            name if name.starts_with("python") => Some(Self::Python),
            _ => None,
        }
    }

    /// A longer `command` may only read its files, as a linter does. Those would be the code under test.
    fn in_family(family: &Family, file: &Path) -> Option<Self> {
        match &family.settings.get::<ScriptSettings>().command[..] {
            [] => Self::of_file(file),
            [program] => Self::of_program(program.as_ref()),
            _ => None,
        }
    }
}

pub fn add_entry_points(registry: &Registry, files: &[Vec<PathBuf>], plan: &mut EntryPlan) {
    let root = &registry.root;
    let mut scripts_by_helper: BTreeMap<PathBuf, Vec<&PathBuf>> = BTreeMap::new();
    for (id, family) in registry.families_of(&SYNTAX) {
        let mut others = Vec::new();
        for file in &files[id] {
            match ScriptLanguage::in_family(family, &root.join(file)) {
                Some(ScriptLanguage::Shell) => {
                    scripts_by_helper.entry(innermost_helper(root, file)).or_default().push(file);
                }
                Some(ScriptLanguage::Python) => {
                    plan.points.insert(file.clone(), EntryPoint::Python);
                }
                None => others.push(file.display()),
            }
        }
        if !others.is_empty() {
            plan.leave_out(family, &format!("neither sh, bash nor python starts {}", some_of(others, 3)));
        }
    }
    for (helper, scripts) in scripts_by_helper {
        // For one script, a helper saves nothing.
        let file = if let [only] = scripts[..] { only.clone() } else { helper };
        plan.points.insert(file, EntryPoint::Shell);
    }
}

/// The last of the helpers that the script sources first, one through the other. Without any it is the script.
fn innermost_helper(root: &Path, script: &Path) -> PathBuf {
    let mut chain = vec![script.to_owned()];
    while let Some(helper) = first_helper(&root.join(&chain[chain.len() - 1]), &root.join(script))
        && let Ok(helper) = helper.strip_prefix(root)
        && belongs_to_tests(root, helper)
        && !chain.iter().any(|earlier| earlier == helper)
    {
        chain.push(helper.to_owned());
    }
    chain.swap_remove(chain.len() - 1)
}

/// A script may source the code under test, or a library from elsewhere. Neither may be changed.
fn belongs_to_tests(root: &Path, helper: &Path) -> bool {
    let path = helper.to_string_lossy();
    (path.contains("test") || path.starts_with("t/") || path.starts_with("spec/"))
        && !["vendor", "node_modules"].iter().any(|folder| path.contains(folder))
        && !is_in_other_repository(root, helper)
        && ScriptLanguage::of_file(&root.join(helper)) == Some(ScriptLanguage::Shell)
}
