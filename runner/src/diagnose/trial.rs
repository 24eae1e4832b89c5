//! One guarded run of the test under one change. Each is a whole run, with its controls and comparisons.

use super::suspects::Suspects;
use crate::base::error::Result;
use crate::base::glob;
use crate::base::host::Host;
use crate::config::{FamilyFlags, Registry};
use crate::engine::RunOptions;
use crate::model::{ForbiddenCall, Layer, Layers, Mechanism, Status, TestCase, Tool, Violation};
use crate::project::Project;
use std::path::PathBuf;

pub struct TrialRunner<'a> {
    pub host: &'a Host,
    pub registry: &'a Registry,
    pub case: &'a TestCase,
    pub options: RunOptions,
    pub runs: usize,
}

#[derive(Default)]
pub struct Variant {
    pub restored: Vec<String>,
    pub withheld: Vec<String>,
    pub layers_off: Vec<Layer>,
    /// Secrets, and paths relative to the home, beside those that the family has.
    pub read: Vec<PathBuf>,
    pub share: Vec<PathBuf>,
    /// Beside those that the family has.
    pub labs: Vec<Tool>,
    pub in_pane: Option<bool>,
    pub has_no_shims: bool,
    pub observe_by: Option<Mechanism>,
    pub is_unforked: bool,
    /// In one process with the other tests of its file.
    pub has_company: bool,
}

pub struct TrialResult {
    pub status: Status,
    /// Whatever the guards say.
    pub has_passed_itself: bool,
    pub layers: Layers,
    /// What it was kept from changing.
    pub refused: Vec<PathBuf>,
}

impl TrialRunner<'_> {
    pub(super) fn run(&mut self, variant: &Variant) -> Result<TrialResult> {
        let mut host = self.host.clone();
        host.env.retain(|name, _| !variant.withheld.iter().any(|withheld| name == withheld.as_str()));
        let registry = self.registry.clone().with_flags(&FamilyFlags {
            retries: Some(0),
            variables: variant.restored.iter().map(|name| (name.clone(), None)).collect(),
            read: variant.read.iter().map(|path| glob::escape(&path.to_string_lossy()).to_string()).collect(),
            share: variant.share.clone(),
            labs: variant.labs.clone(),
            in_pane: variant.in_pane,
            without_shims: variant.has_no_shims,
            observe_by: variant.observe_by,
            ..FamilyFlags::default()
        });
        let layers = !Layers::from_iter(variant.layers_off.iter().copied());
        let options = RunOptions { jobs: 1, layers, ..self.options.clone() };
        let mut case = self.case.clone();
        if variant.is_unforked {
            case.server = None;
        }
        if let (true, Some(part)) = (variant.has_company, &case.part) {
            case.action = part.tests.run(&Vec::from_iter(0..part.tests.names().len()));
        }
        let outcome = Project::new(&host, &registry, options).run_to_end(&[case])?;
        self.runs += 1;

        let test = &outcome.tests[0];
        let refused = test.violations.iter().filter_map(|violation| match violation {
            Violation::BlockedCall { call: ForbiddenCall::Change { path, .. }, .. } => {
                Some(path.to_path_buf())
            }
            _ => None,
        });
        let own_case =
            test.cases.iter().find(|it| variant.has_company && self.case.id.name() == Some(&it.name));
        Ok(TrialResult {
            refused: refused.collect(),
            status: if outcome.violations.is_empty() {
                own_case.map_or(test.status, |it| it.status)
            } else {
                Status::Tripped
            },
            has_passed_itself: test.reason.is_none(),
            layers: outcome.layers,
        })
    }

    pub(super) fn suspects(&self) -> Result<Suspects> {
        let mut project = Project::new(self.host, self.registry, self.options.clone());
        let setup = project.engine.setup(self.case.family);
        project.close(setup.map(|setup| Suspects::sort(self.host, &setup)))
    }
}
