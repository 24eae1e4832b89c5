//! For `init`: from the test files of one kind to their families.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::init::{FamilyDraft, kind_line, list_line};
use super::source_file::sample_of;
use super::tool_use::ToolUse;
use crate::base::error::Result;
use crate::base::glob;
use crate::base::walk::files_matching;
use crate::config::KindSyntax;

/// Folders whose files are a test's input, or another project's.
const NOT_OURS: &[&str] = &[
    "fixtures",
    "fixture",
    "testdata",
    "test-data",
    "test_data",
    "test_helper",
    "helpers",
    "support",
    "vendor",
    "third_party",
    "third-party",
    "site-packages",
];

/// The test files that one kind found.
pub struct FileSuite {
    /// Of its family.
    pub name: &'static str,
    /// `None` for the default kind, which is not written.
    pub kind: Option<&'static KindSyntax>,
    pub comment: &'static str,
    /// Each file, with a glob that would take it and those like it.
    pub files: Vec<(PathBuf, String)>,
}

impl FileSuite {
    /// A family for the tests that seem to drive each session tool, and one for the rest.
    pub fn drafts(&self, root: &Path) -> Result<Vec<FamilyDraft>> {
        let (name, comment, kind) = (self.name, self.comment, self.kind.map(kind_line));
        let is_test = |path: &Path| self.files.iter().any(|(file, _)| file == path);
        let uses = if self.files.is_empty() { Vec::new() } else { ToolUse::of_each_tool(root, &is_test)? };
        let tools_of = |(file, _): &(PathBuf, String)| {
            let source = sample_of(&root.join(file));
            uses.iter().filter_map(|tool| tool.by_test(file, &source)).collect()
        };
        let tools: Vec<Vec<&str>> = self.files.iter().map(tools_of).collect();
        let groups: BTreeSet<&Vec<&str>> = tools.iter().collect();
        let mut drafts = Vec::new();
        for group in &groups {
            let files =
                || self.files.iter().zip(&tools).filter(|(_, tools)| tools == group).map(|(file, _)| file);
            let mut lines: Vec<String> = kind.iter().cloned().collect();
            if group.is_empty() {
                let globs: BTreeSet<&String> = files().map(|(_, glob)| glob).collect();
                let mut others = BTreeSet::new();
                for glob in &globs {
                    others.extend(files_matching(root, glob)?);
                }
                self.files.iter().for_each(|(file, _)| _ = others.remove(file));
                lines.push(list_line("tests", &Vec::from_iter(globs)));
                let others: Vec<String> = others.iter().map(|file| literal_glob(file)).collect();
                lines.extend((!others.is_empty()).then(|| list_line("exclude", &others)));
                lines.extend(
                    (groups.len() > 1)
                        .then(|| "remainder = true  # only what no other family takes".to_owned()),
                );
                lines.push(
                    "# parallel = true  # `tripline prove --family NAME` tells whether that is safe"
                        .replace("NAME", name),
                );
                drafts.push(FamilyDraft::new(name, comment, lines));
            } else {
                lines.push(list_line(
                    "tests",
                    &files().map(|(file, _)| literal_glob(file)).collect::<Vec<_>>(),
                ));
                lines.push(list_line("requires", group));
                lines.push(format!(
                    "{}  # each test gets a lab, and starts in a stand-in for your own session",
                    list_line("labs", group)
                ));
                let comment = format!(
                    "These seem to run {}. Where that is missing, they skip and say so.",
                    group.join(" and ")
                );
                drafts.push(FamilyDraft::new(&format!("{name}-{}", group.join("-")), &comment, lines));
            }
        }
        Ok(drafts)
    }
}

/// The project's own files that a glob matches: none in a hidden folder, a fixture or a submodule.
pub fn own_files(root: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let is_foreign = |folder: &Path| {
        folder.file_name().map(|name| name.to_string_lossy()).is_some_and(|name| {
            name.starts_with('.') || NOT_OURS.contains(&&*name) || root.join(folder).join(".git").exists()
        })
    };
    let mut files = files_matching(root, glob)?;
    files.retain(|file| file.to_str().is_some() && !file.ancestors().skip(1).any(is_foreign));
    Ok(files)
}

/// `names` in the folder that holds `file`.
pub fn glob_beside(file: &Path, names: &str) -> String {
    Path::new(&literal_glob(file.parent().unwrap_or(file))).join(names).to_string_lossy().into_owned()
}

/// A glob that matches only this path.
pub fn literal_glob(path: &Path) -> String {
    glob::escape(&path.to_string_lossy())
}
