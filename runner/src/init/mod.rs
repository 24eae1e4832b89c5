//! Writes a project's first `families.toml`.
//!
//! Each kind of test drafts its own families, in `kinds`. This folder lets the kinds ask their runners under the
//! guards, and then writes the file. It never replaces a file that is there.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::base::atomic;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::config::FILE_NAME;
use crate::engine::RunOptions;
use crate::kinds::init::{self as drafting, RegistryDraft};
use crate::project::Project;
use crate::sys::signals;

/// A registry that has been drafted, and not yet written.
pub struct NewRegistry {
    path: PathBuf,
    /// The project's folder.
    root: PathBuf,
    /// The file's path as messages show it.
    pub shown_path: String,
    draft: RegistryDraft,
    /// An error if a runner tripped a guard while it was asked for its tests. The user is told only after the
    /// registry is written, since that is where the access can be allowed.
    pub guards: Result<()>,
}

impl NewRegistry {
    /// Looks at the project. `named` is the value of `--registry`: the file to write, or its folder.
    pub fn draft(host: &Host, named: Option<&Path>) -> Result<Self> {
        let mut path = match named {
            Some(named) => host.cwd.join(named),
            None => host.cwd.clone(),
        };
        if path.is_dir() {
            path.push(FILE_NAME);
        }
        let root = path.parent().unwrap_or(&host.cwd).to_owned();
        let shown_path = path.strip_prefix(&host.cwd).unwrap_or(&path).display().to_string();
        if path.symlink_metadata().is_ok() {
            return Err(already_exists(&shown_path));
        }

        let trial = drafting::trial_registry(&root)?;
        let mut project = Project::new(host, &trial, RunOptions::default());
        let draft = match drafting::draft(&trial, host, &mut project) {
            Ok(draft) => draft,
            Err(error) => return project.close(Err(error)),
        };
        let guards = project.close(Ok(()));
        if let Some(signal) = signals::interruption() {
            guards?;
            return Err(Error::new(ErrorClass::Interrupted { signal }, "interrupted"));
        }
        Ok(Self { path, root, shown_path, draft, guards })
    }

    /// The families that will be in use. Others are only offered, in comments.
    pub fn family_names(&self) -> Vec<&str> {
        let in_use = self.draft.families.iter().filter(|family| !family.commented_out);
        in_use.map(|family| family.name.as_str()).collect()
    }

    /// Lines for the user, such as what looks like a test and is left out, and why.
    pub fn remarks(&self) -> &[String] {
        &self.draft.remarks
    }

    /// The error for a draft without families. A tripped guard outranks it.
    pub fn no_tests_error(&self) -> Error {
        if let Err(tripped) = &self.guards {
            return tripped.clone();
        }
        Error::new(ErrorClass::NoTests, format!("found no tests in {}", self.root.display())).help(
            "run it at the project's top; `tripline exec -- COMMAND` guards any command without a registry",
        )
    }

    pub fn write(&self) -> Result<()> {
        match atomic::create(&self.path, drafting::render(&self.draft.families).as_bytes()) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Err(already_exists(&self.shown_path)),
            written => written.context(|| format!("cannot write {}", self.shown_path)),
        }
    }
}

fn already_exists(shown_path: &str) -> Error {
    Error::setup(format!("{shown_path} already exists")).help("edit it, or move it away to start again")
}
