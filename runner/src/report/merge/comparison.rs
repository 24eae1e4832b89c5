//! Joins what runs under `--against` have to say: a run with its trials on the base, and shards with each other.

use super::{Part, add_new, common_protection, join_family, join_session};
use crate::base::error::{Error, Result};
use crate::model::Status;
use crate::report::{Against, ControlState, Report};

/// Adds the report of tests that ran in a checkout of the base. Its tests are not added, but its findings are, and the
/// run then claims only the protection that both had. `title` says where they ran, as in "on the base".
pub fn add_trial(report: &mut Report, title: &str, mut trial: Report) {
    for mut finding in trial.findings.drain(..) {
        finding.detail = format!("{title}: {}", finding.detail);
        report.findings.push(finding);
    }
    for mut problem in trial.problems.drain(..) {
        problem.detail = format!("{title}: {}", problem.detail);
        report.problems.push(problem);
    }
    add_new(&mut report.notes, trial.notes.drain(..).map(|note| format!("{title}: {note}")));
    for session in trial.sessions.drain(..) {
        join_session(&mut report.sessions, session);
    }
    for family in trial.families.clone() {
        join_family(&mut report.families, family);
    }
    // A trial runs few of the families, so it often has no use for a guard.
    for guard in trial.guards.iter_mut().filter(|guard| guard.control == ControlState::Unarmed) {
        if let Some(own) = report.guards.iter().find(|own| own.name == guard.name) {
            guard.clone_from(own);
        }
    }
    let part =
        |file: &str, report| Part { file: file.to_owned(), report: Report { runs: Vec::new(), ..report } };
    let parts = [part("the work tree", report.clone()), part("a checkout of the base", trial)];
    if parts[1].started_a_test()
        || parts[1].report.guards.iter().any(|guard| guard.control == ControlState::Silent)
    {
        let common = common_protection(&parts);
        (report.layers, report.missing_layers, report.guards) =
            (common.layers, common.missing_layers, common.guards);
    }
}

/// The comparison of the merged report. A hunk is noticed if a test of any part notices it.
pub fn join(parts: &[Part]) -> Result<Option<Against>> {
    let mut compared = parts.iter().filter_map(|part| Some((&part.file, part.report.against.as_ref()?)));
    let Some((first_file, first)) = compared.next() else { return Ok(None) };
    if let Some(part) = parts.iter().find(|part| part.report.against.is_none()) {
        return Err(Error::setup(format!("{first_file} was made with --against, and {} without", part.file)));
    }
    let mut joined = first.clone();
    // A part without a passing test has no say on a hunk.
    let has_pass = |part: &&Part| {
        part.report.tests.iter().any(|test| matches!(test.status, Status::Pass | Status::Cached))
    };
    let with_a_say: Vec<&String> = parts.iter().filter(has_pass).map(|part| &part.file).collect();
    if !with_a_say.is_empty() && !with_a_say.contains(&first_file) {
        joined.hunks.iter_mut().for_each(Vec::clear);
    }
    for (file, against) in compared {
        if against.base != joined.base || against.hunks.is_some() != joined.hunks.is_some() {
            return Err(Error::setup(format!(
                "{first_file} and {file} differ in their base, or in --each-hunk"
            )));
        }
        add_new(&mut joined.test_files, against.test_files.iter().cloned());
        add_new(&mut joined.fix_files, against.fix_files.iter().cloned());
        let (Some(hunks), true) = (&mut joined.hunks, with_a_say.contains(&file)) else { continue };
        for hunk in against.hunks.iter().flatten() {
            let Some(known) = hunks.iter_mut().find(|known| known.place() == hunk.place()) else {
                hunks.push(hunk.clone());
                continue;
            };
            add_new(&mut known.failing, hunk.failing.iter().cloned());
            known.doubt =
                if known.failing.is_empty() { known.doubt.take().or(hunk.doubt.clone()) } else { None };
        }
    }
    Ok(Some(joined))
}
