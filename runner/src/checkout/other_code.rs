//! Keeps a run in one work tree from passing on the code of another.
//!
//! [`with_own_programs`] points PATH at this tree. `leads` finds the other ways from a family's environment to such
//! code. Most do no harm, as a test may never take them. So [`require_own_code`] refuses only a lead that the family's
//! files show it to use (`family_text`). Where there is a lead and the observer, [`OtherCodeWatch`] also tells
//! afterwards what the tests have really used.

use std::path::Path;

use super::family_text::FamilyText;
use super::have_same_content;
use super::leads::{Lead, LeadFinder};
use crate::base::error::{Error, Result, exit};
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::base::text::{one_line, some_of};
use crate::base::work_trees::SiblingTrees;
use crate::config::Registry;
use crate::engine::{RunInputs, RunOptions};
use crate::model::{FamilyId, TestCase};
use crate::project::Project;
use crate::report::Problem;
use crate::select::cache::OtherTrees;

/// The host, with this tree's folder in place of each folder of PATH that holds the code of another.
pub fn with_own_programs(host: &Host, registry: &Registry) -> Host {
    let mut own = host.clone();
    let (Some(trees), Some(search_path)) = (SiblingTrees::of(&registry.root), host.var("PATH")) else {
        return own;
    };
    let finder = LeadFinder::new(host, registry, &trees);
    let folders = std::env::split_paths(search_path).map(|folder| {
        let resolved = resolve(&folder);
        let counterpart = finder.counterpart(&resolved);
        if folder.is_absolute() && finder.holds_code(&resolved) && counterpart.is_dir() {
            counterpart
        } else {
            folder
        }
    });
    if let Ok(search_path) = std::env::join_paths(folders) {
        own.env.insert("PATH".into(), search_path);
    }
    own
}

/// Fails if the tests of one of these families would use the code of another work tree. `tests` are those that
/// will run. A family that has none among them is judged by all of its files.
///
/// Call it after the families' `before`, which may mend the cause. In a repository with one work tree it costs a few
/// system calls, and it starts git only if some path leads into another.
pub fn require_own_code(project: &Project, families: &[FamilyId], tests: &[TestCase]) -> Result<()> {
    let Project { host, registry, .. } = project;
    let Some(trees) = SiblingTrees::of(&registry.root) else { return Ok(()) };
    let finder = LeadFinder::new(host, registry, &trees);
    for id in families.iter().filter(|id| !project.unmet.contains_key(id)) {
        let family = &registry.families[*id];
        let mut leads = finder.leads_of(family);
        leads.retain(|lead| !lead.is_shadowed);
        if leads.is_empty() {
            continue;
        }
        let text = FamilyText::read(registry, *id, tests)?;
        if let Some(lead) = leads.iter().find(|lead| text.uses(&lead.usage)) {
            return Err(refusal(&family.name, lead));
        }
    }
    Ok(())
}

fn refusal(family: &str, lead: &Lead) -> Error {
    let (way, target) = (&lead.way, lead.target.display());
    let summary =
        format!("family `{family}` would test the code of another work tree: {way} leads to {target}");
    Error::setup(one_line(&summary)).help(lead.remedy)
}

/// The leads of a run whose tests' reads are recorded.
pub struct OtherCodeWatch<'a> {
    host: &'a Host,
    registry: &'a Registry,
    trees: SiblingTrees,
    leads: Vec<Lead>,
}

impl<'a> OtherCodeWatch<'a> {
    /// Returns `None`, and leaves `options` alone, unless one of the families has a lead.
    pub fn begin(
        host: &'a Host,
        registry: &'a Registry,
        families: &[FamilyId],
        options: &mut RunOptions,
    ) -> Option<Self> {
        let trees = SiblingTrees::of(&registry.root)?;
        let finder = LeadFinder::new(host, registry, &trees);
        let leads: Vec<Lead> =
            families.iter().flat_map(|id| finder.leads_of(&registry.families[*id])).collect();
        if leads.is_empty() {
            return None;
        }
        options.is_uncached = !options.record_inputs;
        options.record_inputs = true;
        options.record_every_family = true;
        let mut except = Vec::new();
        if leads.iter().any(|lead| trees.own.starts_with(&lead.target)) {
            except.push(trees.own.clone().into());
        }
        let targets = leads.iter().map(|lead| lead.target.clone().into()).collect();
        options.other_trees = OtherTrees { trees: targets, except, incomplete: None };
        Some(Self { host, registry, trees, leads })
    }

    /// The problem of a run whose tests have used another tree's code where it differs from this tree's.
    pub fn problem(&self, inputs: &RunInputs) -> Option<Problem> {
        let finder = LeadFinder::new(self.host, self.registry, &self.trees);
        for (file, (tests, _)) in &inputs.in_other_trees {
            let Some(lead) = self.leads.iter().find(|lead| lead.may_load(file, &self.trees.own)) else {
                continue;
            };
            if file.is_file() && finder.holds_code(file) && self.differs_here(file) {
                let detail = format!(
                    "{} used {}, which is the code of another work tree: {} leads there; {}",
                    some_of(tests, 3),
                    file.display(),
                    lead.way,
                    lead.remedy
                );
                return Some(Problem { exit_code: exit::SETUP, detail: one_line(&detail).into_owned() });
            }
        }
        None
    }

    fn differs_here(&self, file: &Path) -> bool {
        let tree = self.trees.other_holding(file);
        tree.is_some_and(|tree| !have_same_content(file, &self.trees.own.join(relative(file, tree))))
    }
}
