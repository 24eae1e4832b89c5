//! What `tripline show` prints: the last run's summary, or all that is known of some of its tests.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::LastRun;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::paths::{relative, resolve};
use crate::base::text::{closest, one_line};
use crate::kinds::parse_file_test_id;
use crate::report::TestResult;
use crate::report::layout::Lines;
use crate::report::phrases::{self, Tone};
use crate::report::summary::{SummaryReader, summarise};
use crate::report::terminal::{can_style, wants_colour};

impl LastRun {
    pub fn summary(&self, host: &Host) -> String {
        let mut lines = self.first_lines(host);
        summarise(&mut lines, &self.report, SummaryReader::SawNothing);
        lines.text
    }

    /// The tests or cases that `typed` means. `root` is the registry's folder.
    pub fn tests(&self, host: &Host, root: &Path, typed: &str) -> Result<String> {
        let tests = self.find(&host.cwd, root, typed);
        if tests.is_empty() {
            let has_line = typed.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
            let help = match closest(typed, self.report.tests.iter().map(|test| test.id.as_str())) {
                _ if has_line => {
                    "the file may have changed since the run, so name it without a line".to_owned()
                }
                Some(meant) => format!("did you mean `{}`?", one_line(meant)),
                None => "`tripline show` names the tests that failed in it".to_owned(),
            };
            let summary = format!("no test of the last run ({}) matches `{typed}`", self.title);
            return Err(Error::new(ErrorClass::NoTests, one_line(&summary)).help(help));
        }
        let mut lines = self.first_lines(host);
        for (test, rerun) in &tests {
            lines.test_heading(test, "");
            lines.causes(test, &HashSet::new());
            lines.remarks(test);
            lines.printed(test, true);
            if test.status.is_failure() || tests.len() == 1 {
                lines.labelled(Tone::Plain, "rerun:", rerun);
            }
        }
        if tests.iter().all(|(test, _)| !test.status.is_failure() && phrases::outputs(test).is_empty()) {
            lines.labelled(
                Tone::Plain,
                "note:",
                "only a failure's output is kept; --no-capture shows any test's",
            );
        }
        Ok(lines.text)
    }

    fn first_lines(&self, host: &Host) -> Lines {
        let mut lines = Lines::new(wants_colour(host, can_style(host, io::stdout().is_terminal())));
        lines.labelled(Tone::Plain, "Last run", &one_line(&self.title));
        lines
    }

    /// An exact id outranks a file or folder, and that a part of an id. Each test comes with its rerun line.
    fn find(&self, cwd: &Path, root: &Path, typed: &str) -> Vec<(TestResult, String)> {
        let wanted = parse_file_test_id(typed);
        let path = cwd.join(wanted.container());
        let place = if path.exists() { Some(relative(&resolve(&path), root)) } else { None };
        let is_at_path = |id: &str, is_name: fn(&str, &str) -> bool| {
            let id = parse_file_test_id(id);
            place.as_ref().is_some_and(|place| Path::new(id.container()).starts_with(place))
                && wanted.name().is_none_or(|wanted| id.name().is_some_and(|name| is_name(name, wanted)))
        };
        let rules: [&dyn Fn(&str) -> bool; 4] = [
            &|id| id == typed,
            &|id| is_at_path(id, |name, wanted| name == wanted),
            &|id| is_at_path(id, |name, wanted| name.starts_with(wanted)),
            &|id| id.contains(typed),
        ];
        for is_meant in rules {
            let found = self.matching(is_meant);
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    fn matching(&self, is_meant: &dyn Fn(&str) -> bool) -> Vec<(TestResult, String)> {
        let mut found = Vec::new();
        for test in &self.report.tests {
            if is_meant(&test.id) {
                found.push((test.clone(), self.rerun.rerun(test)));
                continue;
            }
            for mut case in test.cases_as_tests().filter(|case| is_meant(&case.id)) {
                if case.status.is_failure() && case.output.is_none() {
                    case.output.clone_from(&test.output);
                }
                // A script's check cannot run alone.
                let rerun = self.rerun.rerun(if test.cases_are_checks { test } else { &case });
                found.push((case, rerun));
            }
        }
        found
    }
}

/// For example: "at 2026-03-01T09:30:00Z, 5m ago".
pub fn when(unix_ms: u64) -> String {
    let start = UNIX_EPOCH + Duration::from_millis(unix_ms);
    let Ok(age) = SystemTime::now().duration_since(start) else {
        return "at a time that this machine's clock has not reached".to_owned();
    };
    let age = humantime::format_duration(Duration::from_secs(age.as_secs())).to_string();
    let largest_unit = age.split(' ').next().unwrap_or_default();
    format!("at {}, {largest_unit} ago", humantime::format_rfc3339_seconds(start))
}
