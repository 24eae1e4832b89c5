//! A pytest that somebody starts by hand or from an editor: what it needs, and which conftest.py it reads first.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::guess;
use super::keys::{PytestSettings, SYNTAX};
use crate::base::host::Host;
use crate::base::text::lines;
use crate::config::Registry;
use crate::kinds::entry_points::{EntryPlan, EntryPoint};
use crate::kinds::source_file::sample_of;
use crate::kinds::typed::{TypedRun, value_of_flag};

/// Set by the lines in conftest.py, since a program of any name may have called `pytest.main`.
const FROM_PYTEST: &str = "TRIPLINE_FROM_PYTEST";

/// VS Code's adapter writes its results to the first. The second is a file of test ids, which it removes.
const EDITOR_CHANNELS: [&str; 2] = ["TEST_RUN_PIPE", "RUN_TEST_IDS_PIPE"];

#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTEST_TIMEOUT", "PYTEST_THEME*",
    "PYTEST_XDIST_AUTO_NUM_WORKERS", "PY_COLORS", "PYTHONBREAKPOINT", "PYTHONHASHSEED", "PYTHONUNBUFFERED",
    "PYTHONWARNINGS",
    // VS Code
    "COVERAGE_ENABLED", "PROJECT_ROOT_PATH", "PYDEVD_*", "DEBUGPY_*",
];

/// Where coverage.py keeps its data, and writes each report that is given no name.
const COVERAGE_FILES: [&str; 5] = [".coverage", "coverage.xml", "coverage.json", "coverage.lcov", "htmlcov"];

pub fn read(registry: &Registry, host: &Host, words: &[OsString]) -> Option<TypedRun> {
    let mut run = match TypedRun::by_name(&SYNTAX, registry, words) {
        Some(run) => run,
        None if host.var(FROM_PYTEST).is_some() => TypedRun::new(&SYNTAX, registry, &words[1..]),
        None => return None,
    };
    run.arguments.splice(..0, added_options(registry, host));
    if let Some(ids) = host.var(EDITOR_CHANNELS[1]) {
        run.arguments.extend(lines(&sample_of(Path::new(ids))).map(OsString::from));
    }
    run.variables = VARIABLES.iter().chain(&EDITOR_CHANNELS).map(|name| (*name).to_owned()).collect();
    run.channels = EDITOR_CHANNELS.iter().filter_map(|name| Some(host.var(name)?.into())).collect();
    run.ports.extend(port_of_debugger(words));
    let mentions_coverage =
        |word: &OsString| word == "coverage" || word.as_encoded_bytes().starts_with(b"--cov");
    if host.var("COVERAGE_ENABLED").is_some() || words.iter().chain(&run.arguments).any(mentions_coverage) {
        run.reports = COVERAGE_FILES.map(|name| host.cwd.join(name)).into();
    }
    narrow_by_markers(&mut run, registry);
    Some(run)
}

fn added_options(registry: &Registry, host: &Host) -> Vec<OsString> {
    let configured = guess::setting(&registry.root, "addopts").unwrap_or_default();
    let from_caller = host.var("PYTEST_ADDOPTS").and_then(|text| shlex::split(text.to_str()?));
    configured.into_iter().chain(from_caller.unwrap_or_default()).map(OsString::from).collect()
}

/// debugpy is told `--connect HOST:PORT`, and PyCharm's pydevd `--port PORT`.
fn port_of_debugger(words: &[OsString]) -> Option<u16> {
    let is_debugger =
        |word: &OsString| ["debugpy", "pydevd"].iter().any(|name| word.to_string_lossy().contains(name));
    let flags = &words[words.iter().position(is_debugger)?..];
    let address = flags.windows(2).find(|pair| pair[0] == "--connect" || pair[0] == "--port")?[1].to_str()?;
    address.rsplit(':').next()?.parse().ok()
}

/// Understands a `-m` that is a family's `markers`, or the opposite of it. Any other may choose tests of every family.
fn narrow_by_markers(run: &mut TypedRun, registry: &Registry) {
    let Some(typed) = value_of_flag(&run.arguments, "-m") else { return };
    let markers_of = |id: usize| registry.families[id].settings.get::<PytestSettings>().markers.as_deref();
    if run.families.iter().any(|id| markers_of(*id) == Some(typed)) {
        run.families.retain(|id| markers_of(*id) == Some(typed));
    } else if let Some(unwanted) = typed.strip_prefix("not ")
        && !unwanted.contains(' ')
    {
        run.families.retain(|id| markers_of(*id) != Some(unwanted));
    }
}

pub fn add_entry_points(registry: &Registry, files: &[Vec<PathBuf>], plan: &mut EntryPlan) {
    let root = &registry.root;
    let mut by_top: BTreeMap<Option<&Path>, Vec<&Path>> = BTreeMap::new();
    for (id, _) in registry.families_of(&SYNTAX) {
        for file in &files[id] {
            let top = file.ancestors().skip(1).find(|folder| is_top(&root.join(folder)));
            by_top.entry(top).or_default().push(file);
        }
    }
    if by_top.len() > 1 && !by_top.contains_key(&Some(Path::new(""))) {
        plan.uncovered
            .push("`pytest -n` over several packages at once, which stops with an error".to_owned());
    }
    for (top, files) in by_top {
        let folder = folder_for_conftest(root, top.unwrap_or(Path::new("")), &files);
        if top.is_none() && files.iter().any(|file| file.parent() != Some(&folder)) {
            plan.uncovered.push(format!(
                "a pytest that is started in a folder below {}, until the project has a pytest.ini",
                root.join(&folder).display()
            ));
        }
        plan.points.insert(folder.join("conftest.py"), EntryPoint::Python);
    }
}

/// Whether pytest looks for conftest.py up to this folder, and no further.
fn is_top(folder: &Path) -> bool {
    guess::has_configuration(folder)
        || ["pyproject.toml", "setup.py"].iter().any(|name| folder.join(name).is_file())
}

/// Before it collects or starts workers, pytest reads the conftest.py at the top and those of its `test*` folders.
///
/// A new one goes as low as it can, since pytest adds its folder to Python's path.
fn folder_for_conftest(root: &Path, top: &Path, files: &[&Path]) -> PathBuf {
    let child = files[0].strip_prefix(top).ok().and_then(|inner| inner.parent()?.iter().next());
    match child {
        Some(name)
            if name.as_encoded_bytes().starts_with(b"test")
                && files.iter().all(|file| file.starts_with(top.join(name)))
                && !root.join(top).join("conftest.py").is_file() =>
        {
            top.join(name)
        }
        _ => top.to_owned(),
    }
}
