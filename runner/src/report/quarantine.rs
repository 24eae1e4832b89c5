//! The words for tests in quarantine that all formats share. Nothing here is escaped yet.

use std::collections::BTreeMap;

use super::{Report, TestResult};
use crate::base::text::some_of;
use crate::model::Status;

const MOST_NAMED: usize = 5;

/// Whether a test in quarantine passed at its first attempt, now or when it was cached.
pub fn has_recovered(test: &TestResult) -> bool {
    test.quarantine.is_some() && matches!(test.status, Status::Pass | Status::Cached) && !test.is_flaky()
}

/// The reason for a test's quarantine, and what follows from its result. A trip is none of the quarantine's business.
pub fn remark(test: &TestResult) -> Option<String> {
    let reason = test.quarantine.as_ref()?;
    if test.is_quarantined_failure() {
        Some(format!("{reason} (its failure fails no run)"))
    } else if has_recovered(test) {
        Some(format!("{reason} (it passed, so the quarantine may be lifted)"))
    } else if test.is_flaky() {
        Some(reason.clone())
    } else {
        None
    }
}

/// For each reason, a sentence about the tests that failed in that quarantine. The [`recoveries`] follow.
pub fn sentences(report: &Report) -> Vec<String> {
    let mut sentences = Vec::new();
    for (reason, tests) in by_reason(report, TestResult::is_quarantined_failure) {
        sentences.push(format!("{tests} failed in quarantine: {reason}"));
    }
    sentences.extend(recoveries(report));
    sentences
}

/// For each reason, a sentence about the tests that passed in that quarantine.
pub fn recoveries(report: &Report) -> Vec<String> {
    let mut sentences = Vec::new();
    for (reason, tests) in by_reason(report, has_recovered) {
        sentences.push(format!("{tests} passed, so this quarantine may be lifted: {reason}"));
    }
    sentences
}

fn by_reason(report: &Report, is_wanted: fn(&TestResult) -> bool) -> Vec<(&str, String)> {
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for test in &report.tests {
        if let Some(reason) = &test.quarantine
            && is_wanted(test)
        {
            groups.entry(reason).or_default().push(&test.id);
        }
    }
    groups.into_iter().map(|(reason, ids)| (reason, some_of(ids, MOST_NAMED))).collect()
}

#[cfg(test)]
mod tests {
    use crate::base::error::exit;
    use crate::report::format::ReportFormat;
    use crate::report::{samples, summary_text};

    #[test]
    fn every_format_gives_the_reasons_and_points_out_a_pass() {
        let report = samples::quarantined();
        assert_eq!(report.exit_code(), exit::PASSED);
        let formats = [ReportFormat::Html, ReportFormat::Markdown];
        let mut texts = Vec::from(formats.map(|format| format.render(&report).unwrap()));
        texts.push(summary_text(&report));
        for text in texts {
            let counts = "3 tests run: 1 passed, 2 failed in quarantine";
            for said in ["nly quarantined failures", counts, "since 2.0", "hangs", "may be lifted"] {
                assert!(text.contains(said), "{said} in {text}");
            }
        }
    }

    #[test]
    fn junit_has_a_quarantined_failure_as_a_skip_and_a_trip_as_a_failure() {
        let mut report = samples::quarantined();
        let xml = ReportFormat::Junit.render(&report).unwrap();
        assert!(
            !xml.contains("<failure") && !xml.contains("<error") && xml.contains("may be lifted"),
            "{xml}"
        );
        assert!(xml.contains(r#"message="failed in quarantine: since 2.0" type="quarantined""#), "{xml}");
        assert_eq!(xml.matches("<skipped ").count(), 2, "{xml}");

        report.tests[0].status = crate::model::Status::Tripped;
        assert_eq!(report.exit_code(), exit::TRIPPED);
        assert!(ReportFormat::Junit.render(&report).unwrap().contains("<failure"));
        assert!(!summary_text(&report).contains("since 2.0"));
    }
}
