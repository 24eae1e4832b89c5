//! For `init`: drafts families for the bats files that the project's own command runs, or else for all of its own.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::base::host::is_executable;
use crate::base::walk::files_matching;
use crate::kinds::init::{DraftRequest, FamilyDraft, numbered_name};
use crate::kinds::init_files::{FileSuite, glob_beside, own_and_foreign};
use crate::kinds::own_command::{FileRun, ShellPlan};
use crate::kinds::source_file::sample_of;
use crate::kinds::strays::FOREIGN_FILE_REASON;

const COMMENT: &str = "Each test gets a sandbox. Where `setup_file` is slow, `per = \"file\"` shares one.";

pub fn drafts(request: &DraftRequest, plan: &ShellPlan) -> Result<Vec<FamilyDraft>> {
    let root = request.root;
    let (mut own, mut foreign) = own_and_foreign(root, "**/*.bats")?;
    foreign.extend(own.extract_if(.., |file| is_of_bats_itself(root, file)));
    if plan.whole_because.is_some() {
        let why = format!("they run only as far as `{}` runs them", request.own.shown());
        return Ok(Vec::from_iter(FamilyDraft::omitted(&own, &why)));
    }

    let mut runs = Vec::from_iter(plan.runs.iter().filter(|run| run.is_bats).cloned());
    if runs.is_empty() && !own.is_empty() {
        runs.push(run_of_all(root, &own)?);
    }
    let mut drafts = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let mut suite = FileSuite::of_run(&numbered_name("bats", index), Some(&SYNTAX), COMMENT, run);
        suite.discover.insert("**/*.bats".to_owned());
        drafts.extend(suite.drafts(root)?);
        own.retain(|file| !run.has(file));
        foreign.retain(|file| !run.has(file));
    }
    drafts.extend(FamilyDraft::omitted(&own, &request.own.not_run_reason()));
    drafts.extend(FamilyDraft::omitted(&foreign, FOREIGN_FILE_REASON));
    if !runs.is_empty() {
        drafts.extend(empty_submodules(root));
    }
    Ok(drafts)
}

fn run_of_all(root: &Path, files: &[PathBuf]) -> Result<FileRun> {
    let mut run = FileRun::default();
    for file in files {
        run.files.push((file.clone(), Some(glob_beside(file, "*.bats"))));
    }
    let mut programs = files_matching(root, "**/bin/bats")?;
    programs.sort_by_key(|program| program.iter().count());
    programs.push("node_modules/.bin/bats".into());
    if let Some(program) = programs.iter().find(|program| is_executable(&root.join(program))) {
        let program = toml::Value::from(program.to_string_lossy().as_ref());
        run.lines.push(format!("command = [{program}]  # the project's own bats"));
    }
    Ok(run)
}

/// Whether the file lies in a copy of bats or of one of its libraries, which come with tests of their own.
fn is_of_bats_itself(root: &Path, file: &Path) -> bool {
    for folder in file.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
        let folder = root.join(folder);
        let is_bats = folder.join("bin/bats").exists() && folder.join("libexec").is_dir();
        let is_library = folder.join("load.bash").exists() && folder.join("src").is_dir();
        if is_bats || is_library || folder.ends_with("node_modules") {
            return true;
        }
    }
    false
}

/// bats and its libraries are often submodules, which a plain clone leaves empty.
fn empty_submodules(root: &Path) -> Option<FamilyDraft> {
    let modules = sample_of(&root.join(".gitmodules"));
    let mut paths = modules.lines().filter_map(|line| line.trim().strip_prefix("path = "));
    let empty = paths.find(|path| path.contains("bats") && !root.join(path).join(".git").exists())?;
    Some(FamilyDraft::remark(format!("the submodule {empty} is empty: run `git submodule update --init`")))
}
