//! Finds the project's pytest.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::keys::PytestSettings;
use super::{plugin, script_flags};
use crate::base::host::{self, Host};
use crate::base::walk::IgnoreRules;
use crate::config::Family;
use crate::kinds::invocation::SharedVariables;
use crate::policy::environment::FamilyEnvironment;

/// The words that start the project's pytest, and their variables.
pub fn pytest_command(root: &Path, host: &Host, family: &Family) -> (Vec<OsString>, SharedVariables) {
    let settings = family.settings.get::<PytestSettings>();
    let environment = FamilyEnvironment::new(host, family);
    let mut variables = plugin::plugin_variables();
    if !IgnoreRules::above(root).with_gitignore_of(root).ignores(&root.join("__pycache__")) {
        variables.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
    }
    let for_tests = environment.preview(root, Path::new("/dev/null"), &[]);
    let active =
        for_tests.get("VIRTUAL_ENV").filter(|folder| !folder.is_empty()).map(|folder| host.cwd.join(folder));
    let mut environments = active.into_iter().chain([".venv", "venv"].map(|name| root.join(name)));
    let as_module = |python: OsString| vec![python, "-m".into(), "pytest".into()];
    let mut command: Vec<OsString> = if !settings.command.is_empty() {
        settings.command.iter().map(Into::into).collect()
    } else if let Some(folder) = environments.find(|folder| host::is_executable(&folder.join("bin/python"))) {
        let (pytest, python) = (folder.join("bin/pytest"), folder.join("bin/python"));
        variables.push((plugin::ENVIRONMENT_VARIABLE.into(), folder.into()));
        if pytest.exists() { vec![pytest.into()] } else { as_module(python.into()) }
    } else if environment.which("pytest", root).is_some() {
        vec!["pytest".into()]
    } else {
        as_module("python3".into())
    };
    if let Some(script) = environment.which(&command[0], root)
        && let Some(start) = script_flags::start_that_reads_variables(&script)
    {
        command.splice(..1, start);
    }
    (command, Arc::new(variables))
}
