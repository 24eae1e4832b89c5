//! bats suites.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::FamilyDraft;
use crate::kinds::init_files::{FileSuite, glob_beside, own_files};

pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let with_glob = |file: PathBuf| {
        let glob = glob_beside(&file, "*.bats");
        (file, glob)
    };
    let suite = FileSuite {
        name: "bats",
        kind: Some(&SYNTAX),
        comment: "Each test gets a sandbox. Where `setup_file` is slow, `per = \"file\"` shares one.",
        files: own_files(root, "**/*.bats")?.into_iter().map(with_glob).collect(),
    };
    suite.drafts(root)
}
