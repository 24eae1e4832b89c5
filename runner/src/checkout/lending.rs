//! Brings the developer's tools and local files into a checkout, changed so that none leads back to a work tree.
//!
//! [`DeveloperTools::lend_to`] lists the steps. The first ones add to the [`Relocation`] where each virtualenv and
//! `node_modules` now lies, and the later ones use that to rewrite variables and programs.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::commit_checkout::CommitCheckout;
use super::files::{file_name, script_text, short_text};
use super::left_out::LeftOut;
use super::mirror::{Mirror, MirrorEntry};
use super::relocation::Relocation;
use super::tools::DeveloperTools;
use super::work_tree::BORROW_KEY;
use super::{cargo, module_path, node, python};
use crate::base::error::{Context, Error, Result};
use crate::base::host::{self, Environment, Host};
use crate::base::paths::{entries_of, relative, resolve};
use crate::base::remove::remove_tree;
use crate::base::stored::create_ignored_folder;
use crate::base::text::shell_word;
use crate::config::Gate;

/// A longer script is a program in its own right, and the system has hundreds of those.
const LONGEST_LAUNCHER: usize = 4096;

impl DeveloperTools<'_> {
    /// Brings the tools into the checkout. Returns the variables to start its tests with, and what was not lent.
    pub fn lend_to(&self, checkout: &CommitCheckout) -> Result<(Environment, LeftOut)> {
        let mut relocation = self.relocation(&checkout.path);
        self.check_system_sites(checkout, &relocation)?;
        self.lend_virtualenvs(checkout, &mut relocation)?;
        self.lend_node_modules(checkout, &mut relocation)?;
        self.lend_borrowed_files(checkout, &relocation)?;
        self.check_committed_paths(checkout, &relocation)?;

        let mut env = self.host.env.clone();
        env.extend(self.relocated_variables(&relocation));
        module_path::lend(checkout, &relocation, &mut env)?;
        self.lend_user_site(checkout, &relocation, &mut env)?;
        lend_programs_on_path(checkout, &relocation, &mut env)?;
        self.separate_builds(checkout, &mut env);
        let programs = self.lend_built_programs(checkout)?;
        self.check_gates(&env)?;
        Ok((env, LeftOut { strays: Vec::from_iter(self.tree.strays.clone()), programs }))
    }

    /// An editable install in the system's Python cannot be replaced for one run.
    fn check_system_sites(&self, checkout: &CommitCheckout, relocation: &Relocation) -> Result<()> {
        for site in &self.system_sites {
            if let Some(file) = python::editable_install(site, relocation) {
                let summary = format!("{} makes Python import from the work tree", file.display());
                return Err(Error::setup(summary).help(format!(
                    "uninstall the project there and install it in a virtualenv, or {}",
                    checkout.purpose.alternative
                )));
            }
        }
        Ok(())
    }

    fn lend_virtualenvs(&self, checkout: &CommitCheckout, relocation: &mut Relocation) -> Result<()> {
        let mut lent = Vec::new();
        for (number, from) in self.virtualenvs.iter().enumerate() {
            let to = match relocation.of(from) {
                Some(in_checkout) if in_checkout.symlink_metadata().is_err() => in_checkout,
                _ if python::has_editable_install(from, relocation)
                    || self.is_linked_from_work_tree(from) =>
                {
                    checkout.beside(&format!("venv-{number}"))
                }
                // A virtualenv that lies elsewhere and leads to no work tree serves as it is.
                _ => continue,
            };
            // The folder is made now, before the virtualenv of another work tree can claim the same place.
            create_ignored_folder(&to)?;
            lent.push((from, to));
        }
        for (from, to) in &lent {
            relocation.add(from, to);
        }
        for (from, to) in &lent {
            tracing::debug!(from = %from.display(), to = %to.display(), "lending a virtualenv");
            let choose = |file: &Path| match file.strip_prefix(from) {
                Ok(inside) if inside == ".gitignore" => MirrorEntry::Omit,
                _ => python::mirror_entry(file, relocation),
            };
            Mirror { relocation, choose: &choose }.make(from, to)?;
        }

        // The work tree may also have a symlink to a virtualenv, which the checkout still lacks.
        let links = Mirror { relocation, choose: &|_| MirrorEntry::Copy };
        for path in &self.tree.virtualenvs {
            let from = self.tree.top.join(path);
            if from.is_symlink() {
                links.make_missing(&from, &checkout.path.join(path))?;
            }
        }
        Ok(())
    }

    fn is_linked_from_work_tree(&self, virtualenv: &Path) -> bool {
        self.tree.virtualenvs.iter().any(|path| resolve(&self.tree.top.join(path)) == virtualenv)
    }

    fn lend_node_modules(&self, checkout: &CommitCheckout, relocation: &mut Relocation) -> Result<()> {
        let mut lent = Vec::new();
        for path in &self.tree.node_modules {
            let from = self.tree.top.join(path);
            let to = checkout.path.join(path);
            if !to.exists() && to.parent().is_some_and(Path::exists) {
                relocation.add(&resolve(&from), &to);
                lent.push((from, to));
            }
        }
        for (from, to) in &lent {
            tracing::debug!(from = %from.display(), "lending node_modules");
            let choose = |file: &Path| node::mirror_entry(file, relocation);
            Mirror { relocation, choose: &choose }.make(&resolve(from), to)?;
            create_ignored_folder(to)?;
        }
        for (from, _) in &lent {
            for package in node::copied_packages(from) {
                if let Some(copy) = relocation.of(&package.copy)
                    && let Some(source) = relocation.of(&package.source)
                {
                    copy_package_again(&source, &copy, relocation)?;
                }
            }
        }
        Ok(())
    }

    fn lend_borrowed_files(&self, checkout: &CommitCheckout, relocation: &Relocation) -> Result<()> {
        let copies = Mirror { relocation, choose: &|_| MirrorEntry::CopyBehindLinks };
        for path in &self.tree.borrowed {
            copies.make_missing(&self.tree.top.join(path), &checkout.path.join(path))?;
        }
        Ok(())
    }

    /// A path that the commit itself spells out, in a symlink or in the registry, cannot be replaced.
    fn check_committed_paths(&self, checkout: &CommitCheckout, relocation: &Relocation) -> Result<()> {
        let refuse = |file: &Path| {
            Err(Error::setup(format!("{} leads into the work tree by a full path", file.display()))
                .help(format!("make that path relative, or {}", checkout.purpose.alternative)))
        };
        for file in &checkout.files {
            if relocation.of_link(&checkout.path.join(file)).is_some() {
                return refuse(file);
            }
        }
        let registry = &self.registry.path;
        if short_text(registry).is_some_and(|text| relocation.of_text(&text).is_some()) {
            return refuse(registry.strip_prefix(&checkout.path).unwrap_or(registry));
        }
        Ok(())
    }

    /// Replaces the packages of `pip install --user`, if they lie in a work tree or lead to one.
    fn lend_user_site(
        &self,
        checkout: &CommitCheckout,
        relocation: &Relocation,
        env: &mut Environment,
    ) -> Result<()> {
        let Some(base) = python::user_base(self.host) else { return Ok(()) };
        if relocation.of(&base).is_none() && !python::has_editable_install(&base, relocation) {
            return Ok(());
        }
        let new_base = checkout.beside("user");
        let choose = |file: &Path| python::mirror_entry(file, relocation);
        for site in python::sites(&base) {
            // The last three parts are `lib/pythonX.Y/site-packages`.
            let in_base: PathBuf = site.iter().skip(site.iter().count().saturating_sub(3)).collect();
            Mirror { relocation, choose: &choose }.make(&site, &new_base.join(in_base))?;
        }
        env.insert("PYTHONUSERBASE".into(), new_base.into());
        Ok(())
    }

    /// Cargo tells two copies of a package apart only by their times, so they must not share a build folder.
    fn separate_builds(&self, checkout: &CommitCheckout, env: &mut Environment) {
        let host = Host { env: env.clone(), cwd: self.registry.root.clone(), ..self.host.clone() };
        let is_moved = host.var("CARGO_TARGET_DIR").is_some() || host.var("CARGO_BUILD_TARGET_DIR").is_some();
        if is_moved || self.shared_build_folder(&host, &checkout.path).is_some() {
            for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
                env.insert(name.into(), self.registry.root.join("target").into());
            }
        }
    }

    /// Lends the programs that Cargo built from the commit's sources. Returns the others, if a test may want them.
    fn lend_built_programs(&self, checkout: &CommitCheckout) -> Result<Vec<PathBuf>> {
        let mut withheld = Vec::new();
        for target in self.targets(&checkout.path) {
            withheld.extend(cargo::renew_programs(&self.tree.top, checkout, &target)?);
        }
        Ok(if self.may_start_programs() { withheld } else { Vec::new() })
    }

    /// A family must not be skipped for want of a program that only the work tree has.
    fn check_gates(&self, env: &Environment) -> Result<()> {
        let path = env.get(OsStr::new("PATH")).map(|path| path.as_os_str());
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
}

/// Replaces the installed copy of a Node package by the commit's source. The copy keeps its own `node_modules`, so
/// that it still finds its dependencies.
fn copy_package_again(source: &Path, copy: &Path, relocation: &Relocation) -> Result<()> {
    for entry in entries_of(copy) {
        if file_name(&entry) != node::FOLDER {
            remove_tree(&entry).context(|| format!("cannot empty {}", copy.display()))?;
        }
    }
    let choose =
        |path: &Path| if file_name(path) == node::FOLDER { MirrorEntry::Omit } else { MirrorEntry::Copy };
    Mirror { relocation, choose: &choose }.make(source, copy)
}

/// A program on the PATH may lead into the work tree, as after `npm link` or `pipx install -e`. Each such program
/// gets a replacement, in a new folder that goes on the PATH just before the program's own.
fn lend_programs_on_path(
    checkout: &CommitCheckout,
    relocation: &Relocation,
    env: &mut Environment,
) -> Result<()> {
    let Some(old_path) = env.get(OsStr::new("PATH")) else { return Ok(()) };
    let mut folders = Vec::new();
    for (number, folder) in std::env::split_paths(old_path).enumerate() {
        let replacements = checkout.beside(&format!("bin-{number}"));
        if folder.is_absolute() && !checkout.holds(&folder) {
            for program in entries_of(&folder) {
                let Some(script) = replacement_script(&program, relocation) else { continue };
                let file = replacements.join(program.file_name().unwrap_or_default());
                write_script(&file, &script).context(|| format!("cannot write {}", file.display()))?;
            }
        }
        if replacements.exists() {
            folders.push(replacements);
        }
        folders.push(folder);
    }
    let new_path = std::env::join_paths(folders).context(|| "cannot put the checkout on the PATH")?;
    env.insert("PATH".into(), new_path);
    Ok(())
}

/// The script that stands for a program in the checkout, if the program leads into a work tree.
fn replacement_script(program: &Path, relocation: &Relocation) -> Option<String> {
    if let Some(target) = relocation.of_link(program) {
        // A link would not do: the search of the PATH passes over a link to a file that the commit lacks.
        return Some(format!("#!/bin/sh\nexec {} \"$@\"\n", shell_word(&target.to_string_lossy())));
    }
    let script = script_text(program)?;
    if script.len() <= LONGEST_LAUNCHER { relocation.of_text(&script) } else { None }
}

fn write_script(file: &Path, script: &str) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    fs::write(file, script)?;
    fs::set_permissions(file, fs::Permissions::from_mode(0o755))
}
