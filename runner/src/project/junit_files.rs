//! The JUnit files that a project asks pytest for, with `--junitxml`. No test's process writes one.
//!
//! A run calls [`JunitFiles::prepare`] before its first test, and [`JunitFiles::write`] after the last comparison. So a
//! run that dies in between leaves no file, rather than the green one of an earlier run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::path::{Path, PathBuf};

use super::Project;
use crate::base::atomic;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::Registry;
use crate::model::{FamilyId, JunitRequest, TestOutcome, Zone};
use crate::policy::ownership::leftovers;
use crate::report::{Outputs, Problem, Report, Wording, project_junit};

#[derive(Default)]
pub struct JunitFiles {
    /// Each path has its links resolved.
    files: BTreeMap<PathBuf, JunitFile>,
    /// The families whose listings named a file, whatever became of it.
    families: BTreeSet<String>,
    notes: Vec<String>,
    refusals: Vec<Error>,
}

#[derive(Default)]
struct JunitFile {
    /// Each family that asks for the file, by its name.
    requests: Vec<(String, JunitRequest)>,
    /// The permissions of the old file, which the new one inherits.
    permissions: Option<Permissions>,
}

impl JunitFiles {
    /// Checks the paths that these families' listings have named, and removes the old files.
    pub fn prepare(project: &mut Project, families: &[FamilyId], outputs: &Outputs) -> Result<Self> {
        let mut junit = Self::default();
        for &family in families {
            let request = project.listed.get(&family).and_then(|details| details.junit_file.clone());
            let Some(request) = request else { continue };
            junit.families.insert(project.registry.families[family].name.clone());
            let path = resolve(&request.path);
            // A report that the command line asks for takes the file's place.
            let is_a_report = outputs.paths().any(|report| resolve(&project.host.cwd.join(report)) == path);
            if !is_a_report && path != Path::new("/dev/null") {
                junit.add(project, family, path, request)?;
            }
        }
        for (path, file) in &mut junit.files {
            project.engine.account_for(path)?;
            file.permissions = atomic::discard(path);
        }
        Ok(junit)
    }

    fn add(
        &mut self,
        project: &mut Project,
        family: FamilyId,
        path: PathBuf,
        request: JunitRequest,
    ) -> Result<()> {
        let name = project.registry.families[family].name.clone();
        let zone = project.engine.zone_that_guards(family, &path)?;
        if zone == Some(Zone::OtherSandboxes) {
            self.notes.push(format!(
                "the --junitxml file of `{name}` was not written, as it lies in a test's own HOME or temp folder; \
                 name a path in the project"
            ));
            return Ok(());
        }
        let why = match zone {
            _ if !is_plain_file_or_absent(&path) => NO_PLAIN_FILE,
            Some(zone) => why_not(zone),
            None => {
                self.files.entry(path).or_default().requests.push((name, request));
                return Ok(());
            }
        };
        self.refusals.push(refusal(&project.wording, &path, &name, why));
        Ok(())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    /// A test may have other options than its listing, as when its folder has a configuration of its own.
    fn notes_on_unlisted_files(&self, outcomes: &[TestOutcome]) -> BTreeSet<String> {
        let mut notes = BTreeSet::new();
        for test in outcomes.iter().filter(|test| !self.families.contains(&test.family)) {
            if test.details.iter().any(|details| !details.junit_elements.is_empty()) {
                notes.insert(format!(
                    "only some tests of `{}` ask for a --junitxml file, so it was not written; put that option in the \
                     family's `args`",
                    test.family
                ));
            }
        }
        notes
    }

    /// Writes the files, and tells the report of those that were not written. `report` was made from `outcomes`.
    pub fn write(
        self,
        outcomes: &[TestOutcome],
        report: &mut Report,
        host: &Host,
        registry: &Registry,
        wording: &Wording,
    ) {
        report.notes.extend(self.notes_on_unlisted_files(outcomes));
        report.notes.extend(self.notes);
        report.problems.extend(self.refusals.iter().map(Problem::from));
        for (path, file) in self.files {
            // A test may have put a link there, which leads to a place that was not checked.
            if resolve(&path) != path || !is_plain_file_or_absent(&path) {
                let (family, _) = &file.requests[0];
                report.problems.push(Problem::from(&refusal(wording, &path, family, NO_PLAIN_FILE)));
                continue;
            }
            let stored = wording.for_storing(report);
            let text = project_junit::render(&file.requests, outcomes, &stored, &registry.root, wording);
            match atomic::write_after_discard(&path, text.as_bytes(), file.permissions) {
                Ok(()) => record_as_leftover(host, &path),
                Err(error) => {
                    let detail = wording.hide_in_output(&error.message());
                    report.problems.push(Problem { exit_code: error.code(), detail });
                }
            }
        }
    }
}

const NO_PLAIN_FILE: &str = "that is no plain file, or a link stands in its way; name another file";

fn is_plain_file_or_absent(path: &Path) -> bool {
    path.symlink_metadata().map_or(true, |found| found.is_file())
}

fn why_not(zone: Zone) -> &'static str {
    match zone {
        Zone::Checkout => "tests may not change a tracked file; name another file",
        Zone::Untracked | Zone::Ignored | Zone::Existing => {
            "that file was there before the run, and no test of tripline's left it; remove it, or add it to the \
             family's `allow.write`"
        }
        Zone::Home => {
            "tests may not write in your real home; name another file, or add it to the family's `allow.write`"
        }
        _ => "tests may not write there; name another file, or add it to the family's `allow.write`",
    }
}

fn refusal(wording: &Wording, path: &Path, family: &str, why: &str) -> Error {
    Error::setup(format!("{}, the --junitxml file of `{family}`, was not written: {why}", wording.path(path)))
}

/// Without this, the next run would take the file for the user's.
fn record_as_leftover(host: &Host, path: &Path) {
    if let Some(record) = leftovers::record_of(host) {
        leftovers::add(&record, &Vec::from_iter(leftovers::as_left_by_a_test(path)));
    }
}
