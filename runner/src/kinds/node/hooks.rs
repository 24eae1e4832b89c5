//! tripline's JavaScript, in `js/`: how a runner gets it, what it is told, and what it lists.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::runner_line::NodeRunner;
use crate::kinds::invocation::{RESTORE_LOADER_VARIABLES, through_shell};

pub const RESULTS_VARIABLE: &str = "TRIPLINE_NODE_RESULTS";
pub const LIST_VARIABLE: &str = "TRIPLINE_NODE_LIST";
pub const REPORTERS_VARIABLE: &str = "TRIPLINE_NODE_REPORTERS";
/// In an argument, this stands for the sandbox's folder that holds the hooks.
pub const FOLDER: &str = "{tripline-hooks}";
const LISTING_PREFIX: &str = "tripline-node: ";

#[derive(Clone, Copy)]
pub struct JsHook {
    name: &'static str,
    source: &'static str,
}

macro_rules! js_hook {
    ($name:literal) => {
        JsHook { name: $name, source: include_str!(concat!("js/", $name)) }
    };
}

const COMMON: JsHook = js_hook!("common.cjs");
pub const VITEST: JsHook = js_hook!("vitest.mjs");
pub const JEST_FILTER: JsHook = js_hook!("jest-filter.cjs");
pub const JEST_REPORTER: JsHook = js_hook!("jest-reporter.cjs");
pub const JEST_VERDICT: JsHook = js_hook!("jest-verdict.cjs");
pub const MOCHA: JsHook = js_hook!("mocha.cjs");
pub const NODE_SEARCH: JsHook = js_hook!("node-search.cjs");
pub const NODE_TEST: JsHook = js_hook!("node-test.cjs");

impl JsHook {
    /// Such as `--require=PATH`.
    pub fn as_value_of(self, flag: &str) -> String {
        format!("{flag}={FOLDER}/tripline-{}", self.name)
    }
}

fn hooks_of(runner: NodeRunner) -> &'static [JsHook] {
    match runner {
        NodeRunner::Vitest => &[COMMON, VITEST],
        NodeRunner::Jest => &[COMMON, JEST_FILTER, JEST_REPORTER, JEST_VERDICT],
        NodeRunner::Mocha => &[COMMON, MOCHA],
        NodeRunner::Node => &[COMMON, NODE_SEARCH, NODE_TEST],
    }
}

/// The words that run `command` once the hooks are written, given [`sources`]. The sandbox is the one place that every
/// host lets a test read and that leaves no litter.
pub fn with_hooks(runner: NodeRunner, command: Vec<OsString>) -> Vec<OsString> {
    let mut steps = Vec::new();
    for (number, JsHook { name, .. }) in hooks_of(runner).iter().enumerate() {
        let variable = format!("TRIPLINE_NODE_SOURCE_{number}");
        steps.push(format!(r#"printf %s "${variable}" >"$XDG_RUNTIME_DIR/tripline-{name}" || exit"#));
        steps.push(format!("unset {variable}"));
    }
    let with_folder = r#"_word=${_word%%"$_mark"*}$XDG_RUNTIME_DIR${_word#*"$_mark"}"#;
    steps.extend([
        RESTORE_LOADER_VARIABLES.to_owned(),
        format!("_mark='{FOLDER}'"),
        format!(r#"for _word do shift; case $_word in *"$_mark"*) {with_folder};; esac"#),
        r#"set -- "$@" "$_word"; done; exec "$@""#.to_owned(),
    ]);
    through_shell(&steps.join("; "), command)
}

pub fn sources(runner: NodeRunner) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    for (number, hook) in hooks_of(runner).iter().enumerate() {
        variables.push((format!("TRIPLINE_NODE_SOURCE_{number}").into(), hook.source.into()));
    }
    variables
}

/// Names the options that tripline has added, each by its ending, since the hooks' folder is not known yet.
pub fn added_options_variable<'a>(options: impl Iterator<Item = &'a OsString>) -> (OsString, OsString) {
    let mut endings = Vec::new();
    for option in options {
        endings.extend(option.to_string_lossy().rsplit(FOLDER).next().map(str::to_owned));
    }
    ("TRIPLINE_NODE_ADDED".into(), serde_json::Value::from(endings).to_string().into())
}

/// Which files a list of paths names to the hooks.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum PathRole {
    /// It is to run. Its results come back under its number.
    File,
    /// mocha is to load it for the sake of the others.
    Helper,
    /// A helper that must not turn out to hold tests, as no run would have them.
    WithoutTests,
    /// mocha's listing must not load it.
    LeftOut,
}

/// Each path gets a variable, as one for them all could grow too long.
pub fn path_variable(role: PathRole, number: usize, path: &Path) -> (OsString, OsString) {
    (format!("TRIPLINE_NODE_{role}_{number}").into(), path.into())
}

/// What a runner says of its tests. The paths are absolute.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeListing {
    pub files: Vec<PathBuf>,
    pub helpers: Vec<PathBuf>,
    pub without_tests: Vec<PathBuf>,
    /// The runner measures coverage, and fails below some figure.
    pub has_floor: bool,
    /// For jest: the path and the options of each reporter that is not one of its own.
    pub reporters: Vec<serde_json::Value>,
    /// For `node --test`: how many words at the end of its command say where to search.
    pub operands: usize,
    /// For `node --test`: whether it takes those for globs.
    pub takes_globs: bool,
}

impl NodeListing {
    /// Returns `None` if the runner ended before it gave one.
    pub fn read(runner: NodeRunner, output: &str) -> Option<Self> {
        if runner == NodeRunner::Jest {
            return Self::of_jest(output);
        }
        serde_json::from_str(output.lines().rev().find_map(|line| line.strip_prefix(LISTING_PREFIX))?).ok()
    }

    /// `jest --debug --listTests` prints its configuration as JSON, and then a path on each line.
    fn of_jest(output: &str) -> Option<Self> {
        let json = &output[output.find("{\n  \"configs\"")?..];
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<serde_json::Value>();
        let settings = &values.next()?.ok()?["globalConfig"];
        let has_floor = settings["collectCoverage"] == true && settings["coverageThreshold"].is_object();
        let mut reporters = settings["reporters"].as_array().cloned().unwrap_or_default();
        reporters.retain(|reporter| reporter[0].as_str().is_some_and(|path| path.starts_with('/')));
        let paths = json[values.byte_offset()..].lines().filter(|line| line.starts_with('/'));
        Some(Self { files: paths.map(PathBuf::from).collect(), has_floor, reporters, ..Self::default() })
    }
}
