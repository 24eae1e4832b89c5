//! The developer's work trees, as a run in a checkout knows them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::paths::{AnyPath, lies_in};

/// The default has no tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OtherTrees {
    pub trees: Vec<AnyPath>,
    /// What may lie in those and is none of their code: the tree that is tested, git's folder and tripline's program.
    pub except: Vec<AnyPath>,
    /// A checkout that lacks the work tree's ignored files. What is absent in it may be in those trees.
    pub incomplete: Option<AnyPath>,
}

impl OtherTrees {
    pub fn hold(&self, path: &Path) -> bool {
        if self.incomplete.as_ref().is_some_and(|checkout| lies_in(path, checkout)) {
            return path.symlink_metadata().is_err();
        }
        let is_in_any = |folders: &[AnyPath]| folders.iter().any(|folder| lies_in(path, folder));
        is_in_any(&self.trees)
            && !is_in_any(&self.except)
            && !path.iter().any(|name| name == ".git")
            && (path.is_symlink() || !path.is_dir())
    }
}
