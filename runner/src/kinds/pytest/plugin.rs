//! tripline's plugin, `plugin.py`: how it is loaded, and what it lists.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Deserialize;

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
    ("TRIPLINE_PYTEST_PLUGIN".into(), include_str!("plugin.py").into())
}

#[derive(Clone, Deserialize)]
pub struct ListedFile {
    pub path: PathBuf,
    pub outcome: CollectionOutcome,
    pub tests: Vec<ListedTest>,
}

/// How collecting a file went.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CollectionOutcome {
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
