//! Finds the developer's installed packages and programs, and tells whether they lead to other code than the commit's.
//!
//! Bringing them into a checkout is the job of `lending`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::files::script_text;
use super::installed::{PythonProject, project_name};
use super::relocation::Relocation;
use super::work_tree::WorkTree;
use super::{cargo, module_path, node, python};
use crate::base::error::Result;
use crate::base::host::{Environment, Host};
use crate::base::paths::{entries_of, relative, resolve};
use crate::config::Registry;
use crate::kinds::{self, BuildOptions};
use crate::policy::toolchains::TOOLCHAINS;

/// The folders that these variables name hold none of the project's code, even if they lie in the work tree.
const NO_PROJECT_CODE: [&str; 6] = ["HOME", "TMPDIR", "TRIPLINE_TMP", "CONDA_PREFIX", "GOPATH", "GOENV"];

/// The tools that a commit's tests may use. In the methods, `tested` is the top of the tree in which the tests
/// run: the work tree itself, or a checkout.
pub struct DeveloperTools<'a> {
    pub(super) host: &'a Host,
    pub(super) tree: &'a WorkTree,
    /// The commit's registry, loaded from the tree that is tested.
    pub(super) registry: &'a Registry,
    /// The work tree's virtualenvs, and all that a variable, the registry or a program on the PATH leads to.
    pub(super) virtualenvs: BTreeSet<PathBuf>,
    /// Those among them whose family puts the project's sources first, so that a copy in them is not imported.
    shadowed: BTreeSet<PathBuf>,
    /// The `site-packages` that no virtualenv or variable can replace.
    pub(super) system_sites: BTreeSet<PathBuf>,
}

impl<'a> DeveloperTools<'a> {
    pub fn find(host: &'a Host, tree: &'a WorkTree, tested: &Path, registry: &'a Registry) -> Self {
        let project = tree.top.join(relative(&registry.root, tested));
        let preferred = python::preferred_virtualenv(host, &project);
        let all_prefer_it =
            registry.families.iter().all(|family| kinds::kind_of(family).prefers_virtualenv());
        let may_use_python_on_path = preferred.is_none() || !all_prefer_it;

        let mut virtualenvs = virtualenvs_on_path(host);
        virtualenvs.extend(preferred);
        for folder in &tree.virtualenvs {
            virtualenvs.insert(resolve(&tree.top.join(folder)));
        }
        let mut shadowed = BTreeSet::new();
        for family in &registry.families {
            let folder = kinds::working_folder(&project, family);
            if let Some(inner) =
                family.env.set.get("VIRTUAL_ENV").and_then(|value| value.strip_prefix("${PWD}/"))
            {
                let virtualenv = python::virtualenv_of(&folder.join(inner).join("bin/python"));
                if family.env.set.contains_key("PYTHONPATH") {
                    shadowed.extend(virtualenv.clone());
                }
                virtualenvs.extend(virtualenv);
            }
            for word in kinds::configured_words(family).iter().filter(|word| word.contains("bin/")) {
                virtualenvs.extend(python::virtualenv_of(&folder.join(word)));
            }
        }
        let system_sites = system_sites(host, &virtualenvs, may_use_python_on_path);
        tracing::debug!(
            virtualenvs = virtualenvs.len(),
            system_sites = system_sites.len(),
            "found Python's packages"
        );
        Self { host, tree, registry, virtualenvs, shadowed, system_sites }
    }

    /// Why tests in the work tree itself might get other code than the work tree's.
    pub fn doubt_in_place(&self) -> Option<String> {
        let top = &self.tree.top;
        if let Some(path) = self.way_to_another_work_tree() {
            return Some(format!("{} leads to another work tree", path.display()));
        }
        for modules in &self.tree.node_modules {
            if let Some(package) = node::copied_packages(&top.join(modules)).first() {
                return Some(format!("{} is a copy of the project's code", package.copy.display()));
            }
        }
        if let Some(folder) = self.shared_build_folder(self.host, top) {
            return Some(format!("{} may hold builds of other code", folder.display()));
        }
        let targets: Vec<PathBuf> = self.targets(top).iter().map(|target| top.join(target)).collect();
        if self.may_start_programs() {
            for program in targets.iter().flat_map(|target| cargo::programs(target)) {
                if cargo::current_sources(&program, top).is_none() {
                    return Some(format!("{} may be out of date", program.display()));
                }
            }
        }
        for target in &targets {
            if let Some(file) = cargo::backdated_source(top, &self.tree.tracked, target) {
                return Some(format!(
                    "{} changed after a build, which its date hides from Cargo",
                    file.display()
                ));
            }
        }
        None
    }

    /// An editable install, a link or the name of a variable that leads to another work tree of the repository.
    fn way_to_another_work_tree(&self) -> Option<PathBuf> {
        let relocation = self.relocation(&self.tree.top);
        for site in self.sites() {
            if let Some(file) = python::editable_install(&site, &relocation) {
                return Some(file);
            }
        }
        let mut possible_links = Vec::new();
        for folder in folders_on_path(self.host) {
            possible_links.extend(entries_of(&folder));
        }
        possible_links.extend(module_path::links(&self.host.env));
        for modules in &self.tree.node_modules {
            possible_links.extend(node::linked_packages(&self.tree.top.join(modules)));
        }
        for path in possible_links {
            if relocation.of_link(&path).is_some() {
                return Some(path);
            }
        }
        self.relocated_variables(&relocation).into_keys().next().map(PathBuf::from)
    }

    /// Fails if Python has an installed copy of the project that is not the commit's. `files` are the commit's,
    /// relative to `tested`.
    pub fn check_installed_copies(&self, tested: &Path, files: &[PathBuf]) -> Result<()> {
        let project = PythonProject {
            work_trees: &self.tree.all,
            borrowed: &self.tree.borrowed,
            tested,
            files,
            name: project_name(&self.registry.root),
        };
        for site in self.sites() {
            if self.shadowed.iter().any(|virtualenv| site.starts_with(virtualenv)) {
                continue;
            }
            let is_in_virtualenv = self.virtualenvs.iter().any(|virtualenv| site.starts_with(virtualenv));
            project.check(&site, is_in_virtualenv)?;
        }
        Ok(())
    }

    /// The map from every work tree of the repository to `tested`.
    pub fn relocation(&self, tested: &Path) -> Relocation {
        let mut relocation = Relocation::new(&self.tree.all, tested, &self.host.homes);
        let toolchain_variables = TOOLCHAINS.iter().map(|toolchain| toolchain.variable);
        for name in NO_PROJECT_CODE.into_iter().chain(toolchain_variables) {
            let Some(value) = self.host.var(name) else { continue };
            let folder = resolve(&self.host.cwd.join(value));
            let holds_a_work_tree = self.tree.all.iter().any(|tree| tree.starts_with(&folder));
            if !holds_a_work_tree {
                // A folder that maps to itself stays where it is.
                relocation.add(&folder, &folder);
            }
        }
        relocation
    }

    /// Every `site-packages` that a test may import from.
    fn sites(&self) -> Vec<PathBuf> {
        let mut sites = Vec::new();
        for virtualenv in &self.virtualenvs {
            sites.extend(python::sites(virtualenv));
        }
        if let Some(base) = python::user_base(self.host) {
            sites.extend(python::sites(&base));
        }
        sites.extend(self.system_sites.iter().cloned());
        sites
    }

    /// The caller's variables that name a path which moves, with their new values.
    pub(super) fn relocated_variables(&self, relocation: &Relocation) -> Environment {
        let mut relocated = Environment::new();
        for (name, value) in &self.host.env {
            if may_reach_tests(name)
                && let Some(value) = value.to_str()
                && let Some(new_value) = relocation.of_list(value)
            {
                relocated.insert(name.clone(), new_value.into());
            }
        }
        relocated
    }

    /// Cargo's target folders, relative to the top. A checkout has the one beside the registry even if the work
    /// tree does not.
    pub(super) fn targets(&self, tested: &Path) -> BTreeSet<PathBuf> {
        let mut targets: BTreeSet<PathBuf> = self.tree.targets.iter().cloned().collect();
        targets.insert(relative(&self.registry.root.join("target"), tested));
        targets
    }

    /// A build folder outside the tree that is tested, in which other trees may build too.
    pub(super) fn shared_build_folder(&self, host: &Host, tested: &Path) -> Option<PathBuf> {
        let folders = kinds::presumed_build_directories(&self.registry.root, host, &BuildOptions::default());
        folders.into_iter().find(|folder| !folder.starts_with(tested))
    }

    /// Whether a test may start a program that nothing rebuilds. Cargo rebuilds those that its own tests start.
    pub(super) fn may_start_programs(&self) -> bool {
        self.registry.families.iter().any(|family| kinds::kind_of(family).source_extensions().is_empty())
    }
}

/// The virtualenvs that are on the PATH, and those that a script on the PATH starts.
fn virtualenvs_on_path(host: &Host) -> BTreeSet<PathBuf> {
    let mut virtualenvs = BTreeSet::new();
    for folder in folders_on_path(host) {
        virtualenvs.extend(python::virtualenv_of(&folder.join("python")));
        for program in entries_of(&folder) {
            if let Some(script) = script_text(&program) {
                virtualenvs.extend(python::virtualenv_of_script(&script));
            }
        }
    }
    virtualenvs
}

/// The `site-packages` outside any virtualenv that a test may import from.
fn system_sites(
    host: &Host,
    virtualenvs: &BTreeSet<PathBuf>,
    with_python_on_path: bool,
) -> BTreeSet<PathBuf> {
    let mut interpreters = BTreeSet::new();
    for virtualenv in virtualenvs {
        if python::sees_system_packages(virtualenv) {
            interpreters.insert(virtualenv.join("bin/python"));
        }
    }
    if with_python_on_path {
        for name in ["python3", "python"] {
            if let Some(program) = host.which(name)
                && python::virtualenv_of(&program).is_none()
            {
                interpreters.insert(program);
            }
        }
    }
    interpreters.iter().flat_map(|interpreter| python::system_sites(interpreter)).collect()
}

/// The variables of the shell, git and XDG say where tripline was started, and reach no test.
pub(super) fn may_reach_tests(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    !["PWD", "OLDPWD", "_"].contains(&&*name) && !name.starts_with("GIT_") && !name.starts_with("XDG_")
}

/// The absolute folders on the caller's PATH, with symlinks resolved.
fn folders_on_path(host: &Host) -> BTreeSet<PathBuf> {
    let Some(path) = host.var("PATH") else { return BTreeSet::new() };
    std::env::split_paths(path).filter(|folder| folder.is_absolute()).map(|folder| resolve(&folder)).collect()
}
