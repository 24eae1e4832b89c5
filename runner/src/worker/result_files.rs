//! Reads the files in which a test's runner gives its results, and with them the test's verdict.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use super::protocol::{Job, JobEnd, JobOutcome};
use crate::base::bounded::read_start;
use crate::kinds::{OutputReader, RESULTS_PLACEHOLDER};

/// The most bytes that are read of a results file.
const LONGEST_RESULTS: u64 = 256 << 20;

/// Fills in the test's verdict and cases. `reader` has seen the test's output, and now gets its files.
pub fn read_verdict(
    outcome: &mut JobOutcome,
    mut reader: OutputReader,
    results_file: Option<&File>,
    report: Option<&Path>,
) {
    if let Some(mut file) = results_file {
        let bytes = read_start(file, LONGEST_RESULTS).unwrap_or_default();
        // A process that goes on appends the next job's results. If this fails, that job finds none, and so fails.
        if outcome.goes_on && file.set_len(0).is_ok() {
            let _ = file.rewind();
        }
        let results = reader.read_results(&bytes);
        outcome.cases = results.cases;
        outcome.coverage_part = results.coverage_part;
        outcome.may_fail_in_teardown = results.may_fail_in_teardown;
        outcome.details = results.details;
    }
    if let Some(path) = report {
        match open_report(path) {
            Ok(mut file) => reader.read_report(Ok(&mut file)),
            Err(cause) => reader.read_report(Err(cause)),
        }
    }
    outcome.cases.extend(reader.take_cases());
    if let JobEnd::Exited(exit) = outcome.end {
        outcome.shared_results = reader.shared_results(exit);
        outcome.own_time = reader.own_time(&outcome.cases);
        outcome.verdict = Some(reader.finish(exit));
    }
}

/// The job with the report's path in place of the placeholder in its arguments.
pub fn with_report_path(job: &Job, path: &Path) -> Job {
    let mut job = job.clone();
    for word in &mut job.invocation.args {
        if let Some((before, after)) = word.to_str().and_then(|text| text.split_once(RESULTS_PLACEHOLDER)) {
            *word = [before.as_ref(), path.as_os_str(), after.as_ref()].into_iter().collect();
        }
    }
    job
}

/// Opens only a regular file. A link may lead to the results of an earlier run, and a pipe would wait for ever.
fn open_report(path: &Path) -> io::Result<File> {
    if path.symlink_metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is no regular file"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::protocol::Streams;
    use super::*;
    use crate::model::{Invocation, OutputFormat};

    #[test]
    fn the_reports_path_replaces_the_placeholder_inside_an_argument() {
        let invocation = Invocation {
            program: "jest".into(),
            args: vec![format!("--out={RESULTS_PLACEHOLDER}.json").into(), "--ci".into()],
            cwd: "/".into(),
            env: Default::default(),
            by_shebang: false,
        };
        let job = Job::new(invocation, OutputFormat::ExitStatus, Streams::Captured, None);
        let job = with_report_path(&job, Path::new("/run/1/report"));
        assert_eq!(job.invocation.args, ["--out=/run/1/report.json", "--ci"]);
    }

    #[test]
    fn a_report_is_read_only_from_a_regular_file() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("file");
        let link = scratch.path().join("link");
        std::fs::write(&file, "results").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        assert!(open_report(&file).is_ok());
        assert!(open_report(&link).is_err());
        assert!(open_report(scratch.path()).is_err());
    }
}
