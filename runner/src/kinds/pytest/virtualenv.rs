//! For `init`: finds the project's virtualenv where a run would not find it by itself.
//!
//! A run takes the active virtualenv, `.venv` or `venv`. Poetry, Pipenv and Hatch keep theirs elsewhere, under names
//! that only they know, so they are asked.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::host::{Host, is_executable};
use crate::base::paths::entries_of;
use crate::kinds::source_file::sample_of;

const PATIENCE: Duration = Duration::from_secs(20);

struct PythonManager {
    program: &'static str,
    /// A file, and the text in it, that show that a project uses this tool.
    signs: &'static [(&'static str, &'static str)],
    /// The arguments with which it prints the folder of the virtualenv, and neither makes one nor loads a plugin.
    question: &'static [&'static str],
    install: &'static str,
}

const MANAGERS: [PythonManager; 5] = [
    PythonManager {
        program: "poetry",
        signs: &[("poetry.lock", ""), ("pyproject.toml", "[tool.poetry")],
        question: &["--no-plugins", "env", "info", "--path"],
        install: "poetry install",
    },
    PythonManager { program: "uv", signs: &[("uv.lock", "")], question: &[], install: "uv sync" },
    PythonManager {
        program: "pipenv",
        signs: &[("Pipfile", "")],
        question: &["--venv"],
        install: "pipenv install --dev",
    },
    PythonManager { program: "pdm", signs: &[("pdm.lock", "")], question: &[], install: "pdm install" },
    PythonManager {
        program: "hatch",
        signs: &[("pyproject.toml", "[tool.hatch.envs"), ("hatch.toml", "[envs")],
        question: &["env", "find"],
        install: "hatch env create",
    },
];

pub enum ProjectVirtualenv {
    /// A run finds it, or the project has none.
    Usual,
    Elsewhere(PathBuf),
    /// The project has a tool for it, but no virtualenv with pytest. This says so to the user.
    Missing(String),
}

pub fn find(root: &Path, host: &Host) -> ProjectVirtualenv {
    let active =
        host.var("VIRTUAL_ENV").filter(|folder| !folder.is_empty()).map(|folder| host.cwd.join(folder));
    let mut usual = active.into_iter().chain([root.join(".venv"), root.join("venv")]);
    if usual.any(|folder| is_executable(&folder.join("bin/python"))) {
        return ProjectVirtualenv::Usual;
    }
    let managers = Vec::from_iter(MANAGERS.iter().filter(|manager| manager.is_used_in(root)));
    let mut local = Vec::from_iter(entries_of(root).filter(|folder| folder.join("pyvenv.cfg").is_file()));
    local.sort();
    let mut candidates = managers.iter().filter_map(|manager| manager.virtualenv(root, host)).chain(local);
    if let Some(folder) = candidates.find(|folder| is_executable(&folder.join("bin/pytest"))) {
        return ProjectVirtualenv::Elsewhere(folder);
    }
    match managers.first() {
        None => ProjectVirtualenv::Usual,
        Some(PythonManager { program, install, signs, .. }) => {
            let file =
                signs.iter().map(|(file, _)| *file).find(|file| root.join(file).exists()).unwrap_or_default();
            ProjectVirtualenv::Missing(format!(
                "{file} is {program}'s, but no virtualenv with pytest was found, so the pytest on PATH is used; \
                 for the project's own, run `{install}` and then `{program} run tripline test`"
            ))
        }
    }
}

impl PythonManager {
    fn is_used_in(&self, root: &Path) -> bool {
        self.signs
            .iter()
            .any(|(file, text)| root.join(file).is_file() && sample_of(&root.join(file)).contains(text))
    }

    fn virtualenv(&self, root: &Path, host: &Host) -> Option<PathBuf> {
        match self.program {
            "uv" => Some(root.join(host.var("UV_PROJECT_ENVIRONMENT")?)),
            "pdm" => {
                let python = root.join(sample_of(&root.join(".pdm-python")).trim());
                Some(python.parent()?.parent()?.to_owned())
                    .filter(|folder| folder.join("pyvenv.cfg").is_file())
            }
            "hatch" if has_hatch_plugins(root) => None,
            _ => self.ask(root, host),
        }
    }

    fn ask(&self, root: &Path, host: &Host) -> Option<PathBuf> {
        let program = host.which(self.program).filter(|program| !program.starts_with(root))?;
        let command = duct::cmd(program, self.question).dir(root).env("PIPENV_DONT_LOAD_ENV", "1");
        let child = command.stdin_null().stderr_null().stdout_capture().start().ok()?;
        let Some(output) = child.wait_timeout(PATIENCE).ok()? else {
            child.kill().ok()?;
            return None;
        };
        Some(root.join(str::from_utf8(&output.stdout).ok()?.lines().next()?))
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
