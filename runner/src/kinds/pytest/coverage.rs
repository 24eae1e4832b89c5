//! pytest-cov: which families' parts make one figure, and the command that sums them up.

use std::ffi::OsString;

use super::keys::SYNTAX;
use crate::base::paths::relative;
use crate::config::Registry;
use crate::kinds::summing::{CoverageParts, CoverageReportCommand};
use crate::model::FamilyId;

fn is_about_coverage(word: &str) -> bool {
    word.starts_with("--cov") || word == "--no-cov"
}

/// Families with the same coverage options, which are usually none beyond `addopts`, are one suite to pytest.
pub fn coverage_report_commands(
    registry: &Registry,
    parts: &[&CoverageParts],
    whole: &[FamilyId],
) -> Vec<CoverageReportCommand> {
    let options = |id: FamilyId| {
        let args = &registry.families[id].args;
        let is_value = |at: usize| at > 0 && is_about_coverage(&args[at - 1]) && !args[at - 1].contains('=');
        let is_wanted =
            |at: &usize| is_about_coverage(&args[*at]) || (is_value(*at) && !args[*at].starts_with('-'));
        Vec::from_iter((0..args.len()).filter(is_wanted).map(|at| &args[at]))
    };
    let mut parts = parts.to_vec();
    let suite_of = |part: &CoverageParts| (part.configuration.clone(), options(part.family));
    parts.sort_by_key(|part| suite_of(part));
    let summation = |suite: &[&CoverageParts]| {
        let (family, mut invocation) = (suite[0].family, suite[0].invocation.clone());
        let mut members: Vec<FamilyId> = registry.families_of(&SYNTAX).map(|(id, _)| id).collect();
        members.retain(|id| options(*id) == options(family));
        let is_whole = members.iter().all(|id| whole.contains(id));
        let configuration = relative(suite[0].configuration.as_ref(), &registry.root).display().to_string();
        let files =
            suite.iter().map(|part| OsString::from_iter(["--tripline-sum=".as_ref(), part.file.as_os_str()]));
        let flags =
            ["--quiet", "--no-header"].into_iter().chain((!is_whole).then_some("--tripline-no-floor"));
        invocation.args.extend(files.chain(flags.map(Into::into)));
        CoverageReportCommand { family, members, configuration, invocation, is_whole, passing_codes: &[0, 5] }
    };
    parts.chunk_by(|a, b| suite_of(a) == suite_of(b)).map(summation).collect()
}
