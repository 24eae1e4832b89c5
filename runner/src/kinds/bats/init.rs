//! bats suites.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::FamilyDraft;
use crate::kinds::init_files::{FileSuite, glob_beside, own_and_foreign};
use crate::kinds::strays::FOREIGN;

pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let with_glob = |file: PathBuf| {
        let glob = glob_beside(&file, "*.bats");
        (file, glob)
    };
    let comment = "Each test gets a sandbox. Where `setup_file` is slow, `per = \"file\"` shares one.";
    let (own, foreign) = own_and_foreign(root, "**/*.bats")?;
    let suite = FileSuite::new("bats", Some(&SYNTAX), comment, own.into_iter().map(with_glob).collect());
    Ok(suite.drafts(root)?.into_iter().chain(FamilyDraft::omitted(&foreign, FOREIGN)).collect())
}
