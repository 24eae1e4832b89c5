//! For `init`: finds the project's virtualenv where a run would not find it by itself.
//!
//! A run takes the active virtualenv, `.venv` or `venv`. Poetry, Pipenv and Hatch keep theirs elsewhere, under names
//! that only they know, so they are asked. tox and nox keep theirs in the project, and `installed_copy.rs` says
//! whether one of those can be used.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::Regex;

use super::installed_copy;
use crate::base::host::{Host, is_executable};
use crate::base::paths::entries_of;
use crate::base::text::one_line;
use crate::kinds::source_file::sample_of;

const PATIENCE: Duration = Duration::from_secs(20);

struct PythonManager {
    program: &'static str,
    /// A file, and the text in it, that show that a project uses this tool.
    signs: &'static [(&'static str, &'static str)],
    /// The arguments with which it prints the folders of virtualenvs, and neither makes one nor loads a plugin.
    questions: &'static [&'static str],
    /// What to do if it has no virtualenv with pytest.
    remedy: &'static str,
}

const MANAGERS: [PythonManager; 7] = [
    PythonManager {
        program: "poetry",
        signs: &[("poetry.lock", ""), ("pyproject.toml", "[tool.poetry")],
        questions: &["--no-plugins env info --path"],
        remedy: "run `poetry install`",
    },
    PythonManager { program: "uv", signs: &[("uv.lock", "")], questions: &[], remedy: "run `uv sync`" },
    PythonManager {
        program: "pipenv",
        signs: &[("Pipfile", "")],
        questions: &["--venv"],
        remedy: "run `pipenv install --dev`",
    },
    PythonManager { program: "pdm", signs: &[("pdm.lock", "")], questions: &[], remedy: "run `pdm install`" },
    PythonManager {
        program: "hatch",
        signs: &[("pyproject.toml", "[tool.hatch.envs"), ("hatch.toml", "[envs")],
        questions: &["env find test", "env find hatch-test", "env find"],
        remedy: "run the tests with hatch once",
    },
    PythonManager {
        program: "tox",
        signs: &[
            ("tox.ini", "[testenv"),
            ("tox.toml", ""),
            ("pyproject.toml", "[tool.tox"),
            ("setup.cfg", "[tox:tox]"),
        ],
        questions: &[],
        remedy: "install the project in `.venv` with `pip install -e`",
    },
    PythonManager {
        program: "nox",
        signs: &[("noxfile.py", "")],
        questions: &[],
        remedy: "install the project in `.venv` with `pip install -e`",
    },
];

pub enum ProjectVirtualenv {
    /// A run finds it, or the project has none.
    Usual,
    Elsewhere {
        folder: PathBuf,
        /// The project's folders that must come first on Python's path, ahead of what is installed there.
        sources: BTreeSet<PathBuf>,
    },
    /// The project has a tool for it, but no virtualenv with pytest. This says so to the user.
    Missing(String),
}

pub fn find(root: &Path, host: &Host) -> ProjectVirtualenv {
    let active =
        host.var("VIRTUAL_ENV").filter(|folder| !folder.is_empty()).map(|folder| host.cwd.join(folder));
    let mut usual = active.into_iter().chain([root.join(".venv"), root.join("venv")]);
    let usual = usual.find(|folder| is_executable(&folder.join("bin/python")));
    if usual.as_deref().is_some_and(has_pytest) {
        return ProjectVirtualenv::Usual;
    }
    let managers = Vec::from_iter(MANAGERS.iter().filter(|manager| manager.is_used_in(root)));
    let mut local = Vec::from_iter(entries_of(root).filter(|folder| folder.join("pyvenv.cfg").is_file()));
    local.sort();
    let mut candidates = managers.iter().flat_map(|manager| manager.virtualenvs(root, host)).chain(local);
    if let Some(folder) = candidates.find(|folder| has_pytest(folder)) {
        let sources = installed_copy::editable_sources(&folder, root);
        return ProjectVirtualenv::Elsewhere { folder, sources };
    }
    for folder in task_environments(root) {
        if let Some(sources) = installed_copy::sources_of_copies(&folder, root) {
            return ProjectVirtualenv::Elsewhere { folder, sources };
        }
    }
    let Some(PythonManager { program, remedy, signs, .. }) = managers.first() else {
        return ProjectVirtualenv::Usual;
    };
    let file = signs.iter().map(|(file, _)| *file).find(|file| root.join(file).exists()).unwrap_or_default();
    let used = match usual {
        Some(folder) => format!("the Python of {}", one_line(&folder.to_string_lossy())),
        None => "the pytest on PATH".to_owned(),
    };
    ProjectVirtualenv::Missing(format!(
        "{file} is {program}'s, but no usable virtualenv with pytest was found, so {used} is used; activate the \
         project's own, or {remedy}, and then remove families.toml and run `init` again"
    ))
}

fn has_pytest(virtualenv: &Path) -> bool {
    is_executable(&virtualenv.join("bin/pytest"))
}

/// The environments of tox and nox that have pytest and are named after a Python or the tests, the newest first.
fn task_environments(root: &Path) -> Vec<PathBuf> {
    let for_tests = Regex::new(r"^(py[0-9.]*|[0-9][0-9.]*|tests?)t?(-.+)?$").expect("the pattern is fixed");
    let mut found = Vec::new();
    for folder in entries_of(&root.join(".tox")).chain(entries_of(&root.join(".nox"))) {
        if has_pytest(&folder)
            && for_tests.is_match(&folder.file_name().unwrap_or_default().to_string_lossy())
        {
            found.push(folder);
        }
    }
    found.sort_by_key(|folder| {
        Reverse(folder.join("bin/pytest").metadata().and_then(|file| file.modified()).ok())
    });
    found
}

impl PythonManager {
    fn is_used_in(&self, root: &Path) -> bool {
        self.signs
            .iter()
            .any(|(file, text)| root.join(file).is_file() && sample_of(&root.join(file)).contains(text))
    }

    fn virtualenvs(&self, root: &Path, host: &Host) -> Vec<PathBuf> {
        match self.program {
            "uv" => Vec::from_iter(host.var("UV_PROJECT_ENVIRONMENT").map(|folder| root.join(folder))),
            "pdm" => {
                let python = root.join(sample_of(&root.join(".pdm-python")).trim());
                let folder = python.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").is_file());
                Vec::from_iter(folder.map(Path::to_owned))
            }
            "hatch" if has_hatch_plugins(root) => Vec::new(),
            _ => {
                let mut folders = Vec::new();
                for question in self.questions {
                    folders.extend(self.ask(question, root, host).unwrap_or_default());
                }
                folders
            }
        }
    }

    fn ask(&self, question: &str, root: &Path, host: &Host) -> Option<Vec<PathBuf>> {
        let program = host.which(self.program).filter(|program| !program.starts_with(root))?;
        let command = duct::cmd(program, question.split(' ')).dir(root).env("PIPENV_DONT_LOAD_ENV", "1");
        let child = command.stdin_null().stderr_null().stdout_capture().start().ok()?;
        let Some(output) = child.wait_timeout(PATIENCE).ok()? else {
            child.kill().ok()?;
            return None;
        };
        Some(String::from_utf8_lossy(&output.stdout).lines().map(|folder| root.join(folder)).collect())
    }
}

/// Hatch would install these, or run the project's own, before it answers.
fn has_hatch_plugins(root: &Path) -> bool {
    let table = |file: &str| toml::Value::Table(sample_of(&root.join(file)).parse().unwrap_or_default());
    let project = table("pyproject.toml");
    let own_file = table("hatch.toml");
    let settings = [project.get("tool").and_then(|tool| tool.get("hatch")), Some(&own_file)];
    settings.into_iter().flatten().any(|hatch| {
        hatch.get("env").is_some()
            || hatch.get("metadata").is_some_and(|metadata| metadata.get("hooks").is_some())
    })
}
