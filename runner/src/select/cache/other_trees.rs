//! The developer's work trees, as a run in a checkout knows them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::paths::{AnyPath, lies_in};
use crate::model::Lookup;

/// The default has no tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OtherTrees {
    pub trees: Vec<AnyPath>,
    /// What may lie in those and is none of their code: the tree that is tested, git's folder and tripline's program.
    pub except: Vec<AnyPath>,
    /// The folder around a checkout that lacks the work tree's ignored files and its neighbours.
    pub incomplete: Option<AnyPath>,
}

impl OtherTrees {
    /// Whether this look-up may have found less than it would in the work tree.
    pub fn may_have_missed(&self, path: &Path, lookup: Lookup) -> bool {
        self.incomplete.as_ref().is_some_and(|folder| lies_in(path, folder))
            && !path.iter().any(|name| name == ".git")
            && (lookup == Lookup::List || path.symlink_metadata().is_err())
    }

    pub fn hold(&self, path: &Path) -> bool {
        let is_in_any = |folders: &[AnyPath]| folders.iter().any(|folder| lies_in(path, folder));
        is_in_any(&self.trees)
            && !is_in_any(&self.except)
            && !path.iter().any(|name| name == ".git")
            && (path.is_symlink() || !path.is_dir())
    }
}
