//! pytest, driven through the plugin in `pytest_plugin.py`.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Deserialize;

use super::failure;
use crate::base::lines::{Kept, number};
use crate::model::{Exit, Verdict};

/// pytest's exit code when it has no test to run, as when a whole module skips.
const NOTHING_COLLECTED: Exit = Exit::Code(5);

pub const LIST_ARGS: [&str; 4] =
    ["--tripline-list", "--collect-only", "--continue-on-collection-errors", "-qqq"];

/// Names a virtual environment for [`with_plugin`] to activate.
pub const ENVIRONMENT_VARIABLE: &str = "TRIPLINE_PYTEST_VENV";

/// Writes the plugin into the sandbox, the one place that every host lets a test read and that leaves no litter.
const LOADER: &str = concat!(
    r#"printf %s "$TRIPLINE_PYTEST_PLUGIN" >"$XDG_RUNTIME_DIR/tripline_pytest.py" || exit; "#,
    r#"[ -z "$TRIPLINE_PYTEST_VENV" ] || export VIRTUAL_ENV="$TRIPLINE_PYTEST_VENV" PATH="$TRIPLINE_PYTEST_VENV/bin:$PATH"; "#,
    r#"unset TRIPLINE_PYTEST_PLUGIN TRIPLINE_PYTEST_VENV; "#,
    r#"PYTHONPATH="$XDG_RUNTIME_DIR${PYTHONPATH:+:$PYTHONPATH}" exec "$@""#,
);

/// The words that run `command` with the plugin loaded, given [`plugin_variable`]. pytest expands the cache's path.
pub fn with_plugin(command: &[OsString]) -> Vec<OsString> {
    let before = ["/bin/sh", "-c", LOADER, "sh"].map(OsString::from);
    let after =
        ["-p", "tripline_pytest", "--override-ini=cache_dir=$XDG_CACHE_HOME/pytest"].map(OsString::from);
    [&before[..], command, &after].concat()
}

pub fn plugin_variable() -> (OsString, OsString) {
    ("TRIPLINE_PYTEST_PLUGIN".into(), include_str!("pytest_plugin.py").into())
}

#[derive(Clone, Deserialize)]
pub struct ListedFile {
    pub path: PathBuf,
    pub outcome: Outcome,
    pub tests: Vec<ListedTest>,
}

/// How collecting a file went.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Skipped,
    Failed,
    Ignored,
}

#[derive(Clone, Deserialize)]
pub struct ListedTest {
    /// The node id, less its file.
    pub name: String,
    /// Finds a parametrised test whose name differs from one process to the next.
    place: String,
    /// False if a marker expression or a hook took it out.
    pub selected: bool,
}

impl ListedTest {
    pub fn selector(&self) -> OsString {
        // The system limits the length of one argument, and a parameter can be a whole document.
        let name = if self.name.len() > 10_000 { "" } else { &self.name };
        format!("--tripline-test={}", serde_json::json!([name, self.place])).into()
    }
}

pub fn listed(stdout: &[u8]) -> impl Iterator<Item = ListedFile> {
    let lines = stdout.split(|byte| *byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line.strip_prefix(b"tripline-pytest file ")?).ok())
}

pub fn without_own_lines(output: &str) -> String {
    output.split_inclusive('\n').filter(|line| !line.starts_with("tripline-pytest ")).collect()
}

#[derive(Default)]
pub struct Tally {
    passed: Option<u64>,
    skips: Kept,
    failing: Kept,
}

impl Tally {
    pub fn read(&mut self, line: &[u8]) {
        if let Some(count) = line.strip_prefix(b"tripline-pytest passed ") {
            self.passed = number(count).map(|(count, _)| count);
        } else if let Some(reason) = line.strip_prefix(b"tripline-pytest skipped ") {
            self.skips.push(reason);
        } else if line.starts_with(b"FAILED ") || line.starts_with(b"ERROR ") {
            self.failing.push(line);
        }
    }

    pub fn verdict(self, exit: Exit) -> Verdict {
        if !exit.is_success() && exit != NOTHING_COLLECTED {
            return Verdict::Fail {
                reason: format!("pytest {exit}"),
                failing_lines: self.failing.into_lines(),
            };
        }
        match (self.passed, self.skips.first()) {
            (None, _) => failure("pytest ended before it reported a result"),
            (Some(0), Some(reason)) => Verdict::Skip { reason: reason.to_owned() },
            (Some(0), None) => failure("did not run: pytest listed this id, and then ran no test by it"),
            (Some(_), _) => Verdict::Pass { partial_skips: self.skips.into_lines() },
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::kinds::adapter::judged;
    use crate::model::OutputFormat;

    #[test]
    fn only_a_test_that_the_plugin_saw_pass_passes() {
        for (output, code, expected) in [
            ("tripline-pytest passed 1\n", 0, "pass"),
            ("tripline-pytest skipped no jq\ntripline-pytest passed 2\n", 0, "pass | no jq"),
            ("tripline-pytest skipped no jq\ntripline-pytest passed 0\n", 5, "skip: no jq"),
            ("tripline-pytest passed 0\n", 5, "fail: did not run"),
            ("1 passed in 0.01s\n", 0, "fail: pytest ended before"),
            ("FAILED a.py::b\ntripline-pytest passed 1\n", 1, "fail: pytest exited with 1 | FAILED a.py::b"),
        ] {
            let verdict = judged(&OutputFormat::Pytest, output, code);
            assert!(verdict.starts_with(expected), "{output:?}: {verdict}");
        }
    }
}
