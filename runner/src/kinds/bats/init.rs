//! For `init`: drafts families for the bats files of a project.

use std::path::Path;

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::FamilyDraft;
use crate::kinds::init_files::{FileSuite, glob_beside, own_and_foreign};
use crate::kinds::strays::FOREIGN_FILE_REASON;

pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let comment = "Each test gets a sandbox. Where `setup_file` is slow, `per = \"file\"` shares one.";
    let (own, foreign) = own_and_foreign(root, "**/*.bats")?;
    let mut files_with_globs = Vec::new();
    for file in own {
        let glob = glob_beside(&file, "*.bats");
        files_with_globs.push((file, glob));
    }
    let suite = FileSuite {
        discover: ["**/*.bats".to_owned()].into(),
        skips_foreign_folders: true,
        ..FileSuite::new("bats", Some(&SYNTAX), comment, files_with_globs)
    };
    let mut drafts = suite.drafts(root)?;
    drafts.extend(FamilyDraft::omitted(&foreign, FOREIGN_FILE_REASON));
    Ok(drafts)
}
