//! Where the Python of one family's tests finds its modules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::files::{file_name, script_text, short_text};
use super::python;
use crate::base::host::Host;
use crate::base::paths::{entries_of, resolve};
use crate::config::Family;
use crate::kinds;
use crate::policy::environment::TestEnvironment;

/// The files in which pytest's `pythonpath` may be set.
const PYTEST_SETTINGS: [&str; 6] =
    ["pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"];

pub struct PythonPath<'a> {
    root: &'a Path,
    family: &'a Family,
    /// The virtualenv, or the folder in which the interpreter is installed.
    prefix: Option<PathBuf>,
    pub sites: Vec<PathBuf>,
}

impl<'a> PythonPath<'a> {
    pub fn new(host: &Host, root: &'a Path, family: &'a Family, env: &TestEnvironment) -> Self {
        let is_python_family = kinds::kind_of(family).prefers_virtualenv();
        let interpreter = env.which("python3", root).or_else(|| env.which("python", root));
        let virtualenv = virtualenv_of_family(host, root, family, env)
            .or_else(|| python::virtualenv_of(interpreter.as_ref()?));
        let mut sites = virtualenv.as_deref().map(python::sites).unwrap_or_default();
        if virtualenv.as_deref().is_none_or(python::sees_system_packages) {
            sites.extend(python::user_base(host).iter().flat_map(|base| python::sites(base)));
        }
        let mut prefix = virtualenv;
        if prefix.is_none()
            && let Some(interpreter) = interpreter
        {
            prefix = resolve(&interpreter).ancestors().nth(2).map(Path::to_owned);
            sites.extend(prefix.iter().flat_map(|prefix| python::sites(prefix)));
            // Only the interpreter knows what a version manager's script stands for, and asking it takes time.
            if is_python_family && script_text(&interpreter).is_some() {
                sites.extend(python::system_sites(&interpreter));
            }
        }
        Self { root, family, prefix, sites }
    }

    /// Whether pytest puts this folder before all others: as the folder of `python -m`, of a `conftest.py` or of a
    /// package of tests, or by its `pythonpath`.
    pub fn is_put_first_by_runner(&self, folder: &Path) -> bool {
        let kind = kinds::kind_of(self.family);
        if !kind.prefers_virtualenv() {
            return false;
        }
        let runs_as_module =
            kind.configured_command(self.family).windows(2).any(|pair| pair == ["-m", "pytest"]);
        let has_test_package =
            ["tests", "test"].iter().any(|name| folder.join(name).join("__init__.py").exists());
        (runs_as_module && folder == self.root)
            || folder.join("conftest.py").exists()
            || has_test_package
            || self.configured_folders().iter().any(|configured| configured == folder)
    }

    fn configured_folders(&self) -> Vec<PathBuf> {
        let setting =
            regex::Regex::new(r"(?m)^pythonpath\s*=\s*(\[[^\]]*\]|.*(\n[ \t]+.*)*)").expect("it is fixed");
        let mut folders = Vec::new();
        for name in PYTEST_SETTINGS {
            let text = short_text(&self.root.join(name)).unwrap_or_default();
            let Some(found) = setting.captures(&text) else { continue };
            let words = found[1].split(|letter: char| letter.is_whitespace() || "[]\"',".contains(letter));
            folders.extend(words.filter(|word| !word.is_empty()).map(|word| resolve(&self.root.join(word))));
        }
        folders
    }

    /// The names of the virtualenv's console scripts that import one of these modules.
    pub fn programs_importing(&self, modules: &BTreeSet<String>) -> BTreeSet<String> {
        let mut programs = BTreeSet::new();
        for virtualenv in self.prefix.iter().filter(|prefix| python::is_virtualenv(prefix)) {
            for program in entries_of(&virtualenv.join("bin")) {
                if script_text(&program).is_some_and(|script| python::imports_any(&script, modules)) {
                    programs.insert(file_name(&program).to_owned());
                }
            }
        }
        programs
    }
}

/// The virtualenv that the family's command or kind picks, whatever Python is on the PATH.
fn virtualenv_of_family(host: &Host, root: &Path, family: &Family, env: &TestEnvironment) -> Option<PathBuf> {
    let kind = kinds::kind_of(family);
    let program = match kind.configured_command(family).first() {
        // uv passes over the active virtualenv.
        Some(program) if program == "uv" => return Some(resolve(&root.join(".venv"))),
        Some(program) => program,
        None if !kind.prefers_virtualenv() => return None,
        None if family.env.set.contains_key("VIRTUAL_ENV") => {
            return Some(resolve(env.get("VIRTUAL_ENV")?.as_ref()));
        }
        None => match python::preferred_virtualenv(host, root) {
            Some(preferred) => return Some(preferred),
            None => "pytest",
        },
    };
    let program = env.which(program, &kinds::working_folder(root, family))?;
    python::virtualenv_of_script(&script_text(&program).unwrap_or_default())
        .or_else(|| python::virtualenv_of(&program))
}
