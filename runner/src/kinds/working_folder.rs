//! The key `cwd`: the folder in which a script, command or bats family's tests start.
//!
//! Ids and globs stay relative to the registry. Only the command, and the path of the file in it, follow the folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::invocation::as_operand;
use super::kind_of;
use super::survey::DiscoveryRequest;
use crate::base::error::{Error, Result};
use crate::base::git;
use crate::base::paths::{relative, resolve};
use crate::config::{Family, Located, WrittenFamily};
use crate::model::FamilyId;

pub(super) fn read_key(key: &Option<Located<String>>, written: &WrittenFamily) -> Result<Option<String>> {
    if let Some(key) = key
        && key.starts_with(['/', '~'])
    {
        let error = written.source.error(&key.span, "`cwd` must be relative to the registry");
        return Err(error.help(r#"name a folder of the checkout, as in cwd = "tests""#));
    }
    written.source.optional_text(key)
}

/// The folder in which the family's tests start. `root` is the registry's folder.
pub fn working_folder(root: &Path, family: &Family) -> PathBuf {
    match kind_of(family).cwd(family) {
        Some(cwd) => resolve(&root.join(cwd)),
        None => root.to_owned(),
    }
}

/// A family's working folder, and the way from there to its files.
#[derive(Debug, Clone)]
pub struct WorkingFolder {
    pub path: PathBuf,
    root: PathBuf,
    /// Whether it is still to be made. It may then turn out to be a link, from which no relative path is known.
    pub is_pending: bool,
}

impl WorkingFolder {
    pub fn unchecked(root: &Path, family: &Family) -> Self {
        Self { path: working_folder(root, family), root: root.to_owned(), is_pending: false }
    }

    /// It is an error if the folder is missing or lies outside the checkout.
    pub fn of(request: &DiscoveryRequest, id: FamilyId) -> Result<Self> {
        let (root, family) = (&request.registry.root, &request.registry.families[id]);
        let mut folder = Self::unchecked(root, family);
        let Some(cwd) = kind_of(family).cwd(family) else { return Ok(folder) };
        let at = request.registry.at(family.line);
        let fault =
            |what: &str| Error::setup(format!("{at}: the `cwd` of family `{}`, {cwd}, {what}", family.name));

        if !folder.path.is_dir() {
            if !family.awaits_before() && !request.is_gated_out(id) {
                let what = if folder.path.exists() { "is no folder" } else { "does not exist" };
                return Err(
                    fault(what).help("it is relative to the registry; `before` may make it, but not `setup`")
                );
            }
            folder.is_pending = true;
        }
        let is_inside = |top: &Path| folder.path.starts_with(resolve(top));
        if !is_inside(root) && !git::work_tree(root).is_ok_and(|top| is_inside(&top)) {
            return Err(
                fault("lies outside the checkout").help("each test has a folder of its own in $TMPDIR")
            );
        }
        Ok(folder)
    }

    /// Spells a file of the registry's folder for a command that starts here.
    pub fn operand(&self, file: &Path) -> OsString {
        if self.path == self.root {
            return as_operand(file.as_os_str());
        }
        if self.is_pending {
            return self.root.join(file).into();
        }
        let path = relative(&self.root.join(file), &self.path);
        // Scripts find their folder with `${0%/*}`, which needs a slash.
        if path.starts_with("..") { path.into() } else { Path::new(".").join(path).into() }
    }
}
