//! Words what a test's runner tells beside its verdicts.

use std::collections::HashMap;
use std::path::Path;

use super::Wording;
use crate::model::{RunnerWarning, Status, TestDetails, TestOutcome};
use crate::report::{TestResult, Warning, Xfail};

impl Wording<'_> {
    /// Gives each case its details. Those that belong to no case go to the test.
    pub(super) fn add_details(&self, result: &mut TestResult, test: &TestOutcome) {
        let mut place_of_case = HashMap::new();
        for (place, case) in test.cases.iter().enumerate() {
            place_of_case.insert(case.name.as_str(), place);
        }
        for details in &test.details {
            if let Some(place) = place_of_case.get(details.name.as_str()) {
                let case = &mut result.cases[*place];
                self.add_warnings(&mut case.warnings, &details.warnings);
                case.xfail = self.xfail(details, case.status);
            } else {
                self.add_warnings(&mut result.warnings, &details.warnings);
                result.xfail = result.xfail.take().or(self.xfail(details, result.status));
            }
        }
    }

    /// Adds those of the `raised` warnings that are not yet among the `known`.
    pub fn add_warnings(&self, known: &mut Vec<Warning>, raised: &[RunnerWarning]) {
        for RunnerWarning { category, message, file, line } in raised {
            let warning = Warning {
                category: self.hide_in_output(category),
                message: self.hide_in_output(message),
                location: if file.is_empty() {
                    None
                } else {
                    Some(format!("{}:{line}", self.path(Path::new(file))))
                },
            };
            if !known.contains(&warning) {
                known.push(warning);
            }
        }
    }

    /// A test that failed or tripped must not look as if that were expected.
    fn xfail(&self, details: &TestDetails, status: Status) -> Option<Xfail> {
        if status != Status::Pass {
            return None;
        }
        let xfail = details.xfail.as_ref()?;
        Some(Xfail { passed: xfail.has_passed, reason: self.hide_in_output(&xfail.reason) })
    }
}
