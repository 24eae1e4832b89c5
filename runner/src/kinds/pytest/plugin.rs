//! tripline's plugin, in `python/`: how it is loaded, what it is told, and what it lists.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::kinds::invocation::{RESTORE_LOADER_VARIABLES, through_shell};
use crate::kinds::listing::describe_listing;
use crate::model::{CoverageFigures, Listing, ListingDetails, TestLines};

pub const LIST_ARGS: [&str; 4] =
    ["--tripline-list", "--collect-only", "--continue-on-collection-errors", "-qqq"];

/// Has a listing tell the lines of each test.
pub const WITH_LINES: &str = "--tripline-lines";

/// Keeps a command line well under the system's limit.
pub const MOST_FILES_AT_ONCE: usize = 1000;

/// Names a virtual environment for [`with_plugin`] to activate.
pub const ENVIRONMENT_VARIABLE: &str = "TRIPLINE_PYTEST_VENV";

pub const PREFIX_VARIABLE: &str = "TRIPLINE_PYTEST_PREFIX";
/// Starts each line of a listing. It is new in each run, so that no test's output is taken for one.
pub static LINE_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("tripline-pytest:{:08x} ", fastrand::u32(..)));

const MODULES: &[(&str, &str)] = &[
    ("pytest", include_str!("python/tripline_pytest.py")),
    ("cases", include_str!("python/tripline_cases.py")),
    ("channel", include_str!("python/tripline_channel.py")),
    ("choice", include_str!("python/tripline_choice.py")),
    ("coverage", include_str!("python/tripline_coverage.py")),
    ("details", include_str!("python/tripline_details.py")),
    ("fork", include_str!("python/tripline_fork.py")),
    ("holdings", include_str!("python/tripline_holdings.py")),
    ("junit", include_str!("python/tripline_junit.py")),
    ("lines", include_str!("python/tripline_lines.py")),
    ("listing", include_str!("python/tripline_listing.py")),
    ("loop", include_str!("python/tripline_loop.py")),
    ("nodes", include_str!("python/tripline_nodes.py")),
    ("run", include_str!("python/tripline_run.py")),
    ("snapshots", include_str!("python/tripline_snapshots.py")),
    ("state", include_str!("python/tripline_state.py")),
    ("terminal", include_str!("python/tripline_terminal.py")),
];
const ACTIVATE: &str = r#"[ -z "$TRIPLINE_PYTEST_VENV" ] || export VIRTUAL_ENV="$TRIPLINE_PYTEST_VENV" PATH="$TRIPLINE_PYTEST_VENV/bin:$PATH""#;

/// Writes the plugin into the sandbox, the one place that every host lets a test read and that leaves no litter.
/// The hash seed is fixed, so that a set gives its cases the same ids in every process and on every shard.
static LOADER: LazyLock<String> = LazyLock::new(|| {
    let names = Vec::from_iter(MODULES.iter().map(|(name, _)| *name)).join(" ");
    let steps = [
        &format!("for _module in {names}"),
        r#"do eval "printf %s \"\$TRIPLINE_PYTEST_$_module\"" >"$XDG_RUNTIME_DIR/tripline_$_module.py" || exit"#,
        r#"unset "TRIPLINE_PYTEST_$_module"; done"#,
        ACTIVATE,
        RESTORE_LOADER_VARIABLES,
        r#"unset TRIPLINE_PYTEST_VENV; export TRIPLINE_PYTEST_SEED="$PYTHONHASHSEED""#,
        r#"case $PYTHONHASHSEED in ''|random) export PYTHONHASHSEED=1;; esac"#,
        r#"PYTHONPATH="$XDG_RUNTIME_DIR${PYTHONPATH:+:$PYTHONPATH}" exec "$@""#,
    ];
    steps.join("; ")
});

/// The words that run `command` with the plugin loaded, given [`plugin_variables`]. pytest expands the cache's path.
pub fn with_plugin(command: &[OsString]) -> Vec<OsString> {
    let after =
        ["-p", "tripline_pytest", "--override-ini=cache_dir=$XDG_CACHE_HOME/pytest"].map(OsString::from);
    through_shell(&LOADER, [command, &after].concat())
}

/// The words that run any `command` in the virtual environment that [`ENVIRONMENT_VARIABLE`] names.
pub fn in_environment(command: Vec<OsString>) -> Vec<OsString> {
    let line = format!(r#"{ACTIVATE}; {RESTORE_LOADER_VARIABLES}; exec "$@""#);
    through_shell(&line, command)
}

pub fn plugin_variables() -> Vec<(OsString, OsString)> {
    let sources =
        MODULES.iter().map(|(name, source)| (format!("TRIPLINE_PYTEST_{name}").into(), source.into()));
    sources.chain([(PREFIX_VARIABLE.into(), LINE_PREFIX.as_str().into())]).collect()
}

#[derive(Clone, Deserialize)]
pub struct ListedFile {
    pub path: PathBuf,
    pub outcome: CollectionOutcome,
    pub tests: Vec<ListedTest>,
    /// pytest's options that deselect tests, as they would be typed.
    pub filters: String,
}

impl ListedFile {
    pub fn selected(&self) -> impl Iterator<Item = &ListedTest> {
        self.tests.iter().filter(|test| test.selected)
    }

    /// Whether pytest would report anything for it: a test, an error or a skip.
    pub fn has_results(&self) -> bool {
        match self.outcome {
            CollectionOutcome::Passed => self.selected().next().is_some(),
            CollectionOutcome::Skipped | CollectionOutcome::Failed => true,
            CollectionOutcome::Ignored => false,
        }
    }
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

#[derive(Debug, Clone, Deserialize)]
pub struct ListedTest {
    /// The node id, less its file.
    pub name: String,
    /// For the plugin: finds a parametrised case whose name or place differs from one process to the next.
    identity: serde_json::Value,
    /// False if a marker expression or a hook took it out.
    pub selected: bool,
    /// Its place in the order in which pytest would run the listed tests.
    pub position: usize,
    /// The names of its `xdist_group` marks.
    pub groups: Vec<String>,
    /// Only a listing [`WITH_LINES`] has these.
    pub lines: Option<TestLines>,
}

impl ListedTest {
    /// Its name, less any parameters.
    pub fn function(&self) -> &str {
        self.name.split_once('[').map_or(&self.name, |(function, _)| function)
    }

    /// Whether it only stands for a function that has no cases.
    fn is_placeholder(&self) -> bool {
        self.identity[2] == 0
    }

    pub fn selector(&self) -> OsString {
        // The system limits the length of one argument, and a parameter can be a whole document.
        let name = if self.name.len() > 10_000 { "" } else { &self.name };
        format!("--tripline-test={}", json!([self.function(), name, self.identity])).into()
    }
}

/// Keeps a run to one file.
pub fn file_argument(file: &Path) -> OsString {
    ["--tripline-file=".as_ref(), file.as_os_str()].into_iter().collect()
}

/// Asks a listing whether pytest would ignore the file, which is not imported for that.
pub fn lookalike_argument(file: &Path) -> OsString {
    ["--tripline-lookalike=".as_ref(), file.as_os_str()].into_iter().collect()
}

/// Has a fork server list its tests, and answer for these `lookalikes`.
pub fn list_args_of_server(lookalikes: &[PathBuf], with_lines: bool) -> Vec<OsString> {
    let mut args = vec![LIST_ARGS[0].into()];
    if with_lines {
        args.push(WITH_LINES.into());
    }
    args.extend(lookalikes.iter().map(|file| lookalike_argument(file)));
    args
}

/// The answer to each [`lookalike_argument`], unless the listing did not come to its end.
pub fn ignored_lookalikes(listing: &Listing) -> Option<HashSet<PathBuf>> {
    lines_of(listing, b"ignored ").next()
}

/// For a run of a whole file: how many cases of each function need a result.
pub fn expectations(tests: &[&ListedTest]) -> Vec<OsString> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    tests
        .iter()
        .for_each(|test| *counts.entry(test.function()).or_default() += usize::from(!test.is_placeholder()));
    counts.into_iter().map(|count| format!("--tripline-function={}", json!(count)).into()).collect()
}

/// The keys of pytest's configuration that say where tests are.
#[derive(Deserialize)]
pub struct CollectionKeys {
    pub python_files: Vec<String>,
    pub testpaths: Vec<String>,
    pub norecursedirs: Vec<String>,
}

pub fn listed(listing: &Listing) -> impl Iterator<Item = ListedFile> {
    lines_of(listing, b"file ")
}

/// `None` unless the collection went through every folder, and to its end.
pub fn collection_keys(listing: &Listing) -> Option<CollectionKeys> {
    lines_of(listing, b"collected ").next()
}

/// Whether the project's options ask xdist for workers.
pub fn uses_xdist(listing: &Listing) -> bool {
    lines_of(listing, b"xdist ").next().unwrap_or(false)
}

pub fn listing_details(listing: &Listing) -> ListingDetails {
    ListingDetails {
        warnings: lines_of(listing, b"warnings ").next().unwrap_or_default(),
        junit_file: lines_of(listing, b"junit ").last(),
    }
}

/// Takes the plugin's line out of the output of a process that has summed up coverage.
pub fn take_coverage_figures(output: &mut Vec<u8>) -> Option<CoverageFigures> {
    let start = format!("\n{}figures ", *LINE_PREFIX);
    let at = memchr::memmem::find(output, start.as_bytes())?;
    let end = memchr::memchr(b'\n', &output[at + 1..]).map_or(output.len(), |length| at + length + 2);
    let line: Vec<u8> = output.drain(at..end).collect();
    serde_json::from_slice(&line[start.len()..]).ok()
}

fn lines_of<T: DeserializeOwned>(listing: &Listing, word: &[u8]) -> impl Iterator<Item = T> {
    listing.stdout.split(|byte| *byte == b'\n').filter_map(move |line| {
        serde_json::from_slice(line.strip_prefix(LINE_PREFIX.as_bytes())?.strip_prefix(word)?).ok()
    })
}

/// How a listing ended, and what it printed beside the plugin's lines.
pub fn complaint(listing: &Listing) -> String {
    let lines = listing.stdout.split_inclusive(|byte| *byte == b'\n');
    let stdout = lines.filter(|line| !line.starts_with(LINE_PREFIX.as_bytes())).flatten().copied().collect();
    describe_listing(&Listing { exit: listing.exit, stdout, stderr: listing.stderr.clone() })
}
