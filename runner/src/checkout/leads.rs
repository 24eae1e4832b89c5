//! Finds the ways by which a family's tests could reach the code of another work tree.
//!
//! Code is what git tracks there, and what Cargo or an editable install has made of that. So another tree's virtualenv
//! or `node_modules` is no lead by itself.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::files::file_name;
use super::python_path::PythonPath;
use super::tools::may_reach_tests;
use super::{cargo, node, python};
use crate::base::git;
use crate::base::host::{Host, is_executable};
use crate::base::paths::{entries_of, relative, resolve};
use crate::base::work_trees::SiblingTrees;
use crate::config::{Family, Registry};
use crate::kinds::working_folder;
use crate::policy::environment::{FamilyEnvironment, TestEnvironment, VariableSource};

const REINSTALL: &str = "give this work tree a virtualenv of its own and run `pip install -e .` there, \
    or put its code first, as in env.set.PYTHONPATH = \"${PWD}/src\"";
const RELINK: &str = "install the packages in this work tree, in a node_modules of its own";
const RESET: &str = "unset that variable, or point it into this work tree";
const FIX_PATH: &str =
    "put this work tree's program first on PATH, as in env.set.PATH = \"${PWD}/bin:${PATH}\"";
/// The variables that a tool searches without being told to by the test.
const SEARCH_PATHS: [&str; 3] = ["PATH", "PYTHONPATH", "NODE_PATH"];

/// One way into the code of another work tree.
pub struct Lead {
    /// The file or the variable that leads there.
    pub way: String,
    pub target: PathBuf,
    pub usage: LeadUsage,
    /// Whether this tree's own code is likely to be found first.
    pub is_shadowed: bool,
    pub remedy: &'static str,
}

/// What a test does to follow a lead.
pub enum LeadUsage {
    /// It imports one of these Python modules, or starts one of these programs, which do.
    Import { modules: BTreeSet<String>, programs: BTreeSet<String> },
    /// The same in a Python that it starts. Its own process finds this tree's modules first.
    ImportInChild { modules: BTreeSet<String>, programs: BTreeSet<String> },
    /// It runs Node.
    Node,
    /// It starts this program by its bare name.
    Program(String),
    /// It reads this variable.
    Variable(String),
}

impl Lead {
    /// Whether a look at this file may have come by this lead. A tool also looks for its settings in the work tree
    /// around a nested one.
    pub fn may_load(&self, file: &Path, own_tree: &Path) -> bool {
        file.starts_with(&self.target)
            && match self.usage {
                LeadUsage::Import { .. } | LeadUsage::ImportInChild { .. } => {
                    file_name(file).ends_with(".py")
                }
                _ => file == self.target || !file.parent().is_some_and(|folder| own_tree.starts_with(folder)),
            }
    }
}

pub struct LeadFinder<'a> {
    host: &'a Host,
    registry: &'a Registry,
    trees: &'a SiblingTrees,
    /// The full paths of the tracked files of each work tree that has been asked about.
    tracked: RefCell<HashMap<PathBuf, BTreeSet<PathBuf>>>,
}

impl<'a> LeadFinder<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry, trees: &'a SiblingTrees) -> Self {
        Self { host, registry, trees, tracked: RefCell::default() }
    }

    pub fn leads_of(&self, family: &Family) -> Vec<Lead> {
        let root = &self.registry.root;
        let folder = working_folder(root, family);
        let env = FamilyEnvironment::new(self.host, family).preview(&folder, Path::new("/dev/null"), &[]);
        let mut leads = self.by_python(family, &env);
        leads.extend(self.by_node(&env));
        leads.extend(self.by_programs(&env));
        leads.extend(self.by_variables(&env));
        leads
    }

    /// Whether a resolved path lies in another work tree, and is code there or holds some.
    pub fn holds_code(&self, path: &Path) -> bool {
        let Some(tree) = self.trees.other_holding(path) else { return false };
        // A work tree that holds the home also holds the user's tools.
        if self.host.homes.iter().any(|home| home.starts_with(tree)) && !self.counterpart(path).exists() {
            return false;
        }
        for folder in path.ancestors().take_while(|folder| *folder != tree) {
            if folder.ends_with(node::FOLDER) || python::is_virtualenv(folder) {
                return false;
            }
            if file_name(folder).starts_with("__editable__.") || (folder != path && cargo::is_target(folder))
            {
                return true;
            }
        }
        let mut tracked = self.tracked.borrow_mut();
        let files = tracked.entry(tree.to_owned()).or_insert_with(|| {
            let listed = git::output(tree, &["ls-files", "-z"]).unwrap_or_default();
            git::entries(&listed).map(|file| tree.join(file)).collect()
        });
        files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path))
    }

    /// This tree's path in the place of one in another.
    pub fn counterpart(&self, path: &Path) -> PathBuf {
        self.trees
            .other_holding(path)
            .map_or_else(|| path.to_owned(), |tree| self.trees.own.join(relative(path, tree)))
    }

    /// The resolved folders of a search path, in its order.
    fn search_path(&self, env: &TestEnvironment, variable: &str) -> Vec<PathBuf> {
        let folders = env.get(variable).into_iter().flat_map(std::env::split_paths);
        folders.map(|folder| resolve(&self.registry.root.join(folder))).collect()
    }

    fn by_python(&self, family: &Family, env: &TestEnvironment) -> Vec<Lead> {
        let search = PythonPath::new(self.host, &self.registry.root, family, env);
        let listed = self.search_path(env, "PYTHONPATH");
        let mut ways = Vec::new();
        for (index, folder) in listed.iter().enumerate() {
            ways.push(("PYTHONPATH".to_owned(), folder.clone(), &listed[..index], RESET));
        }
        for site in &search.sites {
            for (file, target) in python::editable_targets(site) {
                ways.push((file.display().to_string(), target, &listed[..], REINSTALL));
            }
        }
        let mut leads = Vec::new();
        for (way, target, earlier, remedy) in ways {
            if !self.holds_code(&target) {
                continue;
            }
            // An editable install may name a package or a module, and not the folder in which they lie.
            let is_module = target.is_file() || target.join("__init__.py").exists();
            let (folder, modules) = match target.parent() {
                Some(parent) if is_module => (parent, Vec::from_iter(python::module_name(&target))),
                _ => {
                    (&*target, entries_of(&target).filter_map(|entry| python::module_name(&entry)).collect())
                }
            };
            let own_folder = self.counterpart(folder);
            let is_shadowed = earlier.contains(&own_folder);
            let modules = BTreeSet::from_iter(modules);
            if !modules.is_empty() {
                let programs = search.programs_importing(&modules);
                let usage = if search.is_put_first_by_runner(&own_folder) {
                    LeadUsage::ImportInChild { modules, programs }
                } else {
                    LeadUsage::Import { modules, programs }
                };
                leads.push(Lead { way, target, usage, is_shadowed, remedy });
            }
        }
        leads
    }

    /// Node searches the `node_modules` of each folder above a file, so a nested work tree gets the outer one's too.
    fn by_node(&self, env: &TestEnvironment) -> Vec<Lead> {
        let mut folders: Vec<PathBuf> =
            self.registry.root.ancestors().map(|up| up.join(node::FOLDER)).collect();
        folders.extend(self.search_path(env, "NODE_PATH"));
        let mut leads = Vec::new();
        for (index, folder) in folders.iter().enumerate() {
            let mut packages = node::linked_packages(folder);
            if self.holds_code(folder) {
                packages.extend(entries_of(folder));
            }
            for package in packages {
                let name = relative(&package, folder);
                let target = resolve(&package);
                if self.holds_code(&target)
                    && !folders[..index].iter().any(|nearer| nearer.join(&name).exists())
                {
                    let (way, remedy) = if folder.ends_with(node::FOLDER) {
                        (package.display().to_string(), RELINK)
                    } else {
                        ("NODE_PATH".to_owned(), RESET)
                    };
                    leads.push(Lead { way, target, usage: LeadUsage::Node, is_shadowed: false, remedy });
                }
            }
        }
        leads
    }

    /// The programs in the folders of PATH that lie in another work tree. The links in those of the user's home are
    /// looked at too, since that is where `npm link` and `ln -s` put them.
    fn by_programs(&self, env: &TestEnvironment) -> Vec<Lead> {
        let mut leads = Vec::new();
        let mut seen = HashSet::new();
        for folder in self.search_path(env, "PATH") {
            let is_in_other_tree = self.trees.other_holding(&folder).is_some();
            let is_in_home = self.host.homes.iter().any(|home| folder.starts_with(home));
            if !(is_in_other_tree || is_in_home) || !seen.insert(folder.clone()) {
                continue;
            }
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if !is_in_other_tree && !entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    continue;
                }
                let target = resolve(&entry.path());
                if !is_executable(&target) || !self.holds_code(&target) {
                    continue;
                }
                let found = env.which(entry.file_name(), &self.registry.root);
                if found.is_some_and(|found| resolve(&found) == target) {
                    let name = entry.file_name().to_string_lossy().into_owned();
                    let way = format!("`{name}` on PATH");
                    let usage = LeadUsage::Program(name);
                    leads.push(Lead { way, target, usage, is_shadowed: false, remedy: FIX_PATH });
                }
            }
        }
        leads
    }

    /// Only the caller's variables count. A path in the registry or after `--env NAME=` is there on purpose.
    fn by_variables(&self, env: &TestEnvironment) -> Vec<Lead> {
        let mut leads = Vec::new();
        for (name, value) in env.iter() {
            let is_callers =
                matches!(env.source_of(name), Some(VariableSource::Kept | VariableSource::Passed));
            if !is_callers || !may_reach_tests(name) || SEARCH_PATHS.map(OsStr::new).contains(&name) {
                continue;
            }
            for target in std::env::split_paths(value).filter(|path| path.is_absolute()) {
                let target = resolve(&target);
                if self.holds_code(&target) {
                    let way = name.to_string_lossy().into_owned();
                    let usage = LeadUsage::Variable(way.clone());
                    leads.push(Lead { way, target, usage, is_shadowed: false, remedy: RESET });
                }
            }
        }
        leads
    }
}
