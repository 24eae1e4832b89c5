//! The developer's installed packages, programs and variables, and how the commit's tests get them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::commit_checkout::PushedCheckout;
use super::installed::{PythonProject, project_name};
use super::mirror::{Mirror, MirrorEntry, entries, name, script_text, short_text};
use super::relocation::Relocation;
use super::work_tree::{BORROW_KEY, WorkTree};
use super::{cargo, module_path, node, python};
use crate::base::error::{Context, Error, Result};
use crate::base::host::{self, Environment, Host};
use crate::base::paths::{relative, resolve};
use crate::base::remove::remove_tree;
use crate::base::stored::create_ignored_folder;
use crate::base::text::shell_word;
use crate::config::{Gate, Registry};
use crate::kinds::{self, BuildOptions};
use crate::policy::environment::TOOLCHAIN_HOMES;

/// Such a folder holds none of the project's code, even if it lies in the work tree.
const OWN_FOLDERS: [&str; 5] = ["HOME", "TMPDIR", "TRIPLINE_TMP", "CONDA_PREFIX", "GOPATH"];

pub struct DeveloperTools<'a> {
    host: &'a Host,
    tree: &'a WorkTree,
    /// The commit's, in the tree that is tested.
    registry: &'a Registry,
    /// Those of the work tree, and all that a variable, the registry or a program on the PATH leads to.
    virtualenvs: BTreeSet<PathBuf>,
    /// The `site-packages` that no virtualenv or variable can replace.
    system_sites: BTreeSet<PathBuf>,
}

impl<'a> DeveloperTools<'a> {
    pub fn find(host: &'a Host, tree: &'a WorkTree, tested: &Path, registry: &'a Registry) -> Self {
        let mut virtualenvs: BTreeSet<_> =
            tree.virtualenvs.iter().map(|it| resolve(&tree.top.join(it))).collect();
        let active = host.var("VIRTUAL_ENV").map(|it| resolve(&host.cwd.join(it)));
        let project = tree.top.join(relative(&registry.root, tested));
        let usual = [".venv", "venv"].map(|it| resolve(&project.join(it)));
        let for_pytest = active.iter().chain(&usual).find(|it| python::is_virtualenv(it));
        virtualenvs.extend(for_pytest.cloned());
        let words: Vec<String> = registry.families.iter().flat_map(kinds::configured_words).collect();
        let programs = words.iter().filter(|word| word.contains("bin/"));
        virtualenvs.extend(programs.filter_map(|word| python::virtualenv_of(&project.join(word))));
        for folder in search_path(&host.env) {
            virtualenvs.extend(python::virtualenv_of(&folder.join("python")));
            let scripts = entries(&folder).filter_map(|program| script_text(&program));
            virtualenvs.extend(scripts.filter_map(|script| python::virtualenv_of_script(&script)));
        }

        let open = virtualenvs.iter().filter(|it| python::sees_system_packages(it));
        let mut pythons: BTreeSet<_> = open.map(|it| it.join("bin/python")).collect();
        if for_pytest.is_none()
            || registry.families.iter().any(|family| !kinds::kind_of(family).prefers_virtualenv())
        {
            let on_path = ["python3", "python"].into_iter().filter_map(|name| host.which(name));
            pythons.extend(on_path.filter(|it| python::virtualenv_of(it).is_none()));
        }
        let system_sites = pythons.iter().flat_map(|it| python::system_sites(it)).collect();
        Self { host, tree, registry, virtualenvs, system_sites }
    }

    /// Why tests in the work tree itself might get other code than the work tree's.
    pub fn doubt_in_place(&self) -> Option<String> {
        let top = &self.tree.top;
        let relocation = self.relocation(top);
        let modules = self.tree.node_modules.iter().map(|it| top.join(it));
        let mut links = search_path(&self.host.env)
            .flat_map(|folder| entries(&folder))
            .chain(module_path::links(&self.host.env))
            .chain(modules.clone().flat_map(|it| Vec::from_iter(node::linked_packages(&it))));
        let elsewhere = (self.sites().iter().find_map(|site| python::editable_install(site, &relocation)))
            .or_else(|| links.find(|link| relocation.of_link(link).is_some()))
            .or_else(|| self.relocated_variables(&relocation).into_keys().next().map(PathBuf::from));
        let copy = modules.flat_map(|it| node::copied_packages(&it)).next().map(|(copy, _)| copy);
        let targets = Vec::from_iter(self.targets(top).iter().map(|it| top.join(it)));
        let mut programs = targets.iter().flat_map(|it| cargo::programs(it));
        let backdated = || targets.iter().find_map(|it| cargo::backdated_source(top, &self.tree.tracked, it));
        let stale =
            programs.find(|it| self.may_start_programs() && cargo::current_sources(it, top).is_none());
        let about = |path: Option<PathBuf>, what: &str| Some(format!("{} {what}", path?.display()));
        about(elsewhere, "leads to another work tree")
            .or_else(|| about(copy, "is a copy of the project's code"))
            .or_else(|| about(self.shared_build_folder(self.host, top), "may hold builds of other code"))
            .or_else(|| about(stale, "may be out of date"))
            .or_else(|| about(backdated().cloned(), "changed after a build, which its date hides from Cargo"))
    }

    /// Stops at an installed copy of the project that is not the commit's. `files` are relative to `tested`.
    pub fn check_installed_copies(&self, tested: &Path, files: &[PathBuf]) -> Result<()> {
        let name = project_name(&self.registry.root);
        let project =
            PythonProject { work_trees: &self.tree.all, borrowed: &self.tree.borrowed, tested, files, name };
        let is_in_virtualenv = |site: &Path| self.virtualenvs.iter().any(|it| site.starts_with(it));
        self.sites().iter().try_for_each(|site| project.check(site, is_in_virtualenv(site)))
    }

    /// Brings the tools into the checkout, and returns the variables of its tests and the programs that they miss.
    pub fn lend_to(&self, checkout: &PushedCheckout) -> Result<(Environment, Vec<PathBuf>)> {
        let mut relocation = self.relocation(&checkout.path);
        if let Some(file) = self.system_sites.iter().find_map(|it| python::editable_install(it, &relocation))
        {
            return Err(Error::setup(format!("{} makes Python import from the work tree", file.display()))
                .help("uninstall the project there and install it in a virtualenv, or push from a clean work tree"));
        }
        self.lend_virtualenvs(checkout, &mut relocation)?;
        self.lend_node_modules(checkout, &mut relocation)?;
        let copies = Mirror { relocation: &relocation, choose: &|_| MirrorEntry::Copy };
        for path in &self.tree.borrowed {
            let (from, to) = (self.tree.top.join(path), checkout.path.join(path));
            lend_missing(&copies, &from, &to)?;
        }
        self.check_committed_paths(checkout, &relocation)?;

        let mut env = self.host.env.clone();
        env.extend(self.relocated_variables(&relocation));
        module_path::lend(checkout, &relocation, &mut env)?;
        self.lend_user_site(checkout, &relocation, &mut env)?;
        self.lend_programs(checkout, &relocation, &mut env)?;
        self.separate_builds(checkout, &mut env);
        let withheld = self.lend_builds(checkout)?;
        self.check_gates(&env)?;
        Ok((env, withheld))
    }

    fn relocation(&self, tested: &Path) -> Relocation {
        let mut relocation = Relocation::new(&self.tree.all, tested, &self.host.homes);
        let names = OWN_FOLDERS.into_iter().chain(TOOLCHAIN_HOMES.iter().map(|(name, _)| *name));
        let folders = names.filter_map(|name| self.host.var(name)).map(|it| resolve(&self.host.cwd.join(it)));
        for folder in folders.filter(|it| !self.tree.all.iter().any(|tree| tree.starts_with(it))) {
            relocation.add(&folder, &folder);
        }
        relocation
    }

    fn sites(&self) -> Vec<PathBuf> {
        let prefixes = self.virtualenvs.iter().cloned().chain(python::user_base(self.host));
        prefixes.flat_map(|it| python::sites(&it)).chain(self.system_sites.iter().cloned()).collect()
    }

    fn relocated_variables(&self, relocation: &Relocation) -> Environment {
        // The shell's and git's own say where the push was made, and reach no test.
        let is_for_tests = |name: &OsStr| {
            let name = name.to_string_lossy();
            !["PWD", "OLDPWD", "_"].contains(&&*name)
                && !name.starts_with("GIT_")
                && !name.starts_with("XDG_")
        };
        let variables = self.host.env.iter().filter(|(name, _)| is_for_tests(name));
        variables
            .filter_map(|(name, it)| Some((name.clone(), relocation.of_list(it.to_str()?)?.into())))
            .collect()
    }

    /// One that lies elsewhere and leads to no work tree serves as it is.
    fn lend_virtualenvs(&self, checkout: &PushedCheckout, relocation: &mut Relocation) -> Result<()> {
        let mut lent = Vec::new();
        for (number, from) in self.virtualenvs.iter().enumerate() {
            let is_tied =
                python::sites(from).iter().any(|it| python::editable_install(it, relocation).is_some());
            let place = relocation.of(from).filter(|it| it.symlink_metadata().is_err());
            if let Some(to) = place.or_else(|| is_tied.then(|| checkout.beside(&format!("venv-{number}")))) {
                // Its place is taken now, before another work tree's can claim it.
                create_ignored_folder(&to)?;
                lent.push((from, to));
            }
        }
        lent.iter().for_each(|(from, to)| relocation.add(from, to));
        for (from, to) in lent {
            let choose = |file: &Path| match file.strip_prefix(from) {
                Ok(file) if file == ".gitignore" => MirrorEntry::Omit,
                _ => python::mirror_entry(file, relocation),
            };
            Mirror { relocation, choose: &choose }.make(from, &to)?;
        }
        // What is still missing is a link to a virtualenv.
        let links = Mirror { relocation, choose: &|_| MirrorEntry::Link };
        let mut linked = self.tree.virtualenvs.iter().filter(|it| self.tree.top.join(it).is_symlink());
        linked.try_for_each(|it| lend_missing(&links, &self.tree.top.join(it), &checkout.path.join(it)))
    }

    fn lend_node_modules(&self, checkout: &PushedCheckout, relocation: &mut Relocation) -> Result<()> {
        let places = self.tree.node_modules.iter().map(|it| (self.tree.top.join(it), checkout.path.join(it)));
        let places =
            Vec::from_iter(places.filter(|(_, to)| !to.exists() && to.parent().is_some_and(Path::exists)));
        places.iter().for_each(|(from, to)| relocation.add(&resolve(from), to));
        for (from, to) in &places {
            Mirror { relocation, choose: &|file| node::mirror_entry(file, relocation) }
                .make(&resolve(from), to)?;
            create_ignored_folder(to)?;
        }
        for (copy, source) in places.iter().flat_map(|(from, _)| node::copied_packages(from)) {
            if let (Some(copy), Some(source)) = (relocation.of(&copy), relocation.of(&source)) {
                // Only the package's own files are replaced, so that it still finds its dependencies.
                let choose =
                    |it: &Path| if name(it) == node::FOLDER { MirrorEntry::Omit } else { MirrorEntry::Copy };
                let mut own = entries(&copy).filter(|it| name(it) != node::FOLDER);
                own.try_for_each(|it| remove_tree(&it))
                    .context(|| format!("cannot empty {}", copy.display()))?;
                Mirror { relocation, choose: &choose }.make(&source, &copy)?;
            }
        }
        Ok(())
    }

    fn lend_user_site(
        &self,
        checkout: &PushedCheckout,
        relocation: &Relocation,
        env: &mut Environment,
    ) -> Result<()> {
        let Some(base) = python::user_base(self.host) else { return Ok(()) };
        let sites = python::sites(&base);
        if relocation.of(&base).is_none()
            && sites.iter().all(|it| python::editable_install(it, relocation).is_none())
        {
            return Ok(());
        }
        let mirrored = checkout.beside("user");
        for site in sites {
            let end: PathBuf = site.iter().skip(site.iter().count().saturating_sub(3)).collect();
            let choose = |file: &Path| python::mirror_entry(file, relocation);
            Mirror { relocation, choose: &choose }.make(&site, &mirrored.join(end))?;
        }
        env.insert("PYTHONUSERBASE".into(), mirrored.into());
        Ok(())
    }

    /// A program on the PATH that leads into the work tree, as after `npm link` or `pipx install -e`, gets a
    /// counterpart in a folder just before its own.
    fn lend_programs(
        &self,
        checkout: &PushedCheckout,
        relocation: &Relocation,
        env: &mut Environment,
    ) -> Result<()> {
        let Some(given) = env.get(OsStr::new("PATH")) else { return Ok(()) };
        let mut path = Vec::new();
        for (number, folder) in std::env::split_paths(given).enumerate() {
            let before = checkout.beside(&format!("bin-{number}"));
            let is_lent = !folder.is_absolute() || checkout.holds(&folder);
            for program in if is_lent { Vec::new() } else { entries(&folder).collect() } {
                let counterpart = before.join(program.file_name().unwrap_or_default());
                // A script, as the search would pass over a link to a file that the commit lacks.
                let forward =
                    |to: PathBuf| format!("#!/bin/sh\nexec {} \"$@\"\n", shell_word(&to.to_string_lossy()));
                let script = (relocation.of_link(&program).map(forward))
                    .or_else(|| relocated_launcher(&script_text(&program)?, relocation));
                let Some(script) = script else { continue };
                let written = fs::create_dir_all(&before)
                    .and_then(|()| fs::write(&counterpart, script))
                    .and_then(|()| fs::set_permissions(&counterpart, fs::Permissions::from_mode(0o755)));
                written.context(|| format!("cannot write {}", counterpart.display()))?;
            }
            path.extend(before.exists().then_some(before));
            path.push(folder);
        }
        env.insert(
            "PATH".into(),
            std::env::join_paths(path).context(|| "cannot put the checkout on the PATH")?,
        );
        Ok(())
    }

    /// Cargo tells two copies of a package apart only by their times, so they must not share a folder.
    fn separate_builds(&self, checkout: &PushedCheckout, env: &mut Environment) {
        let host = Host { env: env.clone(), cwd: self.registry.root.clone(), ..self.host.clone() };
        let target = self.registry.root.join("target");
        let is_moved = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].iter().any(|it| host.var(it).is_some());
        if is_moved || self.shared_build_folder(&host, &checkout.path).is_some() {
            for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
                env.insert(name.into(), target.clone().into());
            }
        }
    }

    /// Returns the withheld programs, if a test may want them.
    fn lend_builds(&self, checkout: &PushedCheckout) -> Result<Vec<PathBuf>> {
        let mut withheld = Vec::new();
        for target in self.targets(&checkout.path) {
            withheld.extend(cargo::renew_programs(&self.tree.top, &checkout.path, &target)?);
        }
        Ok(if self.may_start_programs() { withheld } else { Vec::new() })
    }

    /// Cargo's folders, from the top. The checkout has the one beside the registry even if the work tree does not.
    fn targets(&self, tested: &Path) -> BTreeSet<PathBuf> {
        let beside_registry = relative(&self.registry.root.join("target"), tested);
        self.tree.targets.iter().cloned().chain([beside_registry]).collect()
    }

    fn shared_build_folder(&self, host: &Host, tested: &Path) -> Option<PathBuf> {
        let folders = kinds::presumed_build_directories(&self.registry.root, host, &BuildOptions::default());
        folders.into_iter().find(|folder| !folder.starts_with(tested))
    }

    /// Cargo renews the programs that its own tests start.
    fn may_start_programs(&self) -> bool {
        self.registry.families.iter().any(|family| kinds::kind_of(family).source_extensions().is_empty())
    }

    /// A family must not be skipped for want of a program that only the work tree has.
    fn check_gates(&self, env: &Environment) -> Result<()> {
        let path = env.get(OsStr::new("PATH")).map(|it| it.as_os_str());
        for gate in self.registry.families.iter().flat_map(|family| family.gates()) {
            let Gate::Program { name, .. } = gate else { continue };
            let Some(program) = self.host.which(&name) else { continue };
            if host::which(name.as_ref(), path, &self.registry.root).is_none() {
                let program = relative(&program, &self.tree.top);
                let program = shell_word(&program.to_string_lossy()).into_owned();
                return Err(Error::setup(format!("the tests require {program}, which the commit lacks"))
                    .help(format!("commit it, or lend it with `git config --add {BORROW_KEY} {program}`")));
            }
        }
        Ok(())
    }

    /// What the commit itself spells out cannot be replaced.
    fn check_committed_paths(&self, checkout: &PushedCheckout, relocation: &Relocation) -> Result<()> {
        let mut links =
            checkout.files.iter().filter(|it| relocation.of_link(&checkout.path.join(it)).is_some());
        let names_one =
            short_text(&self.registry.path).is_some_and(|text| relocation.of_text(&text).is_some());
        let registry = self.registry.path.strip_prefix(&checkout.path).unwrap_or(&self.registry.path);
        match links.next().map(PathBuf::as_path).or(names_one.then_some(registry)) {
            None => Ok(()),
            Some(file) => {
                Err(Error::setup(format!("{} leads into the work tree by a full path", file.display()))
                    .help("make that path relative, or push from a clean work tree"))
            }
        }
    }
}

/// Never replaces a file of the commit.
fn lend_missing(mirror: &Mirror, from: &Path, to: &Path) -> Result<()> {
    match (from.symlink_metadata(), to.symlink_metadata()) {
        (Ok(_), Err(_)) => mirror.make(from, to),
        (Ok(ours), Ok(theirs)) if ours.is_dir() && theirs.is_dir() => entries(from)
            .try_for_each(|it| lend_missing(mirror, &it, &to.join(it.file_name().unwrap_or_default()))),
        _ => Ok(()),
    }
}

/// Long scripts are programs in their own right, and the system has hundreds of them.
fn relocated_launcher(script: &str, relocation: &Relocation) -> Option<String> {
    if script.len() <= 4096 { relocation.of_text(script) } else { None }
}

fn search_path(env: &Environment) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
    folders.filter(|it| it.is_absolute()).map(|it| resolve(&it)).collect::<BTreeSet<_>>().into_iter()
}
