//! For `init`: from the test files of one kind to their families.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::init::{FamilyDraft, kind_line, list_line};
use super::source_file::sample_of;
use super::tool_use::ToolUses;
use crate::base::error::Result;
use crate::base::glob::{self, GlobSet};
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
#[derive(Default)]
pub struct FileSuite {
    /// Of its family.
    pub name: &'static str,
    /// `None` for the default kind, which is not written.
    pub kind: Option<&'static KindSyntax>,
    pub comment: &'static str,
    /// Each file, with a glob that would take it and those like it.
    pub files: Vec<(PathBuf, String)>,
    /// The files whose only tests are their examples.
    pub doctests: BTreeSet<PathBuf>,
    /// Files that need no `exclude`, though they hold no test.
    pub without_tests: BTreeSet<PathBuf>,
    /// Globs over the names of folders that the runner does not enter.
    pub folders_passed_over: Vec<String>,
    /// For each of its families.
    pub lines: Vec<String>,
    /// Its tests run a project's programs only if they name Cargo's folder for them.
    pub seldom_runs_programs: bool,
    /// Its language is none in which a tool's use can be recognised.
    pub hides_its_tools: bool,
}

impl FileSuite {
    pub fn new(
        name: &'static str,
        kind: Option<&'static KindSyntax>,
        comment: &'static str,
        files: Vec<(PathBuf, String)>,
    ) -> Self {
        Self { name, kind, comment, files, ..Self::default() }
    }

    /// A family for the tests that seem to drive each session tool, and one for the rest.
    pub fn drafts(&self, root: &Path) -> Result<Vec<FamilyDraft>> {
        if self.files.is_empty() {
            return Ok(Vec::new());
        }
        let (name, comment, kind) = (self.name, self.comment, self.kind.map(kind_line));
        let is_test = |path: &Path| self.files.iter().any(|(file, _)| file == path);
        let mut uses = ToolUses::new(root, &is_test)?;
        let tools: Vec<Vec<&str>> = self
            .files
            .iter()
            .map(|(file, _)| {
                if self.hides_its_tools {
                    Vec::new()
                } else {
                    uses.of_test(file, self.doctests.contains(file))
                }
            })
            .collect();
        let groups: BTreeSet<&Vec<&str>> = tools.iter().collect();
        let mut drafts = Vec::new();
        for group in &groups {
            let files =
                || self.files.iter().zip(&tools).filter(|(_, tools)| tools == group).map(|(file, _)| file);
            let mut lines: Vec<String> = kind.iter().cloned().collect();
            if group.is_empty() {
                let globs: BTreeSet<&String> = files().map(|(_, glob)| glob).collect();
                let others = self.exclusions(root, &globs)?;
                lines.push(list_line("tests", &Vec::from_iter(globs)));
                lines.extend((!others.is_empty()).then(|| list_line("exclude", &others)));
                lines.extend(self.lines.iter().cloned());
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
                lines.extend(self.lines.iter().cloned());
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
        let builds_used = self.builds_used(root)?;
        drafts.iter_mut().for_each(|draft| draft.builds_used.clone_from(&builds_used));
        Ok(drafts)
    }

    /// The path of a program often stands in a helper near the tests, and may be built from parts.
    fn builds_used(&self, root: &Path) -> Result<Vec<&'static str>> {
        let tops =
            BTreeSet::from_iter(self.files.iter().filter_map(|(file, _)| file.parent()?.iter().next()));
        let mut files = BTreeSet::from_iter(self.files.iter().map(|(file, _)| file.clone()));
        for top in tops {
            let glob = format!("{}/**/*.{{sh,bash,zsh,bats,py}}", literal_glob(top.as_ref()));
            files.extend(files_matching(root, &glob)?);
        }
        let profile =
            Regex::new(r"(?i)target\w*\W.{0,40}?\b(debug|release)\b").expect("the pattern is valid");
        let (mut is_debug, mut is_release) = (false, false);
        for text in files.iter().map(|file| sample_of(&root.join(file))) {
            for found in profile.captures_iter(&text) {
                *if found[1].eq_ignore_ascii_case("debug") { &mut is_debug } else { &mut is_release } = true;
            }
        }
        is_debug |= !is_release && !self.seldom_runs_programs;
        let builds = [(is_debug, ""), (is_release, " --release")];
        Ok(builds.into_iter().filter_map(|(is_used, flags)| is_used.then_some(flags)).collect())
    }

    /// Globs for the files that `globs` match and the runner would not take.
    fn exclusions(&self, root: &Path, globs: &BTreeSet<&String>) -> Result<Vec<String>> {
        let mut others = BTreeSet::new();
        for glob in globs {
            others.extend(files_matching(root, glob)?);
        }
        self.files
            .iter()
            .map(|(file, _)| file)
            .chain(&self.without_tests)
            .for_each(|file| _ = others.remove(file));
        let names = any_name_of(&self.folders_passed_over);
        let is_passed_over = |folder: &&Path| {
            folder.file_name().is_some_and(|name| names.is_match(name) || names.is_match(folder))
                && !self.files.iter().any(|(file, _)| file.starts_with(folder))
        };
        let exclusion = |file: &PathBuf| match file.ancestors().skip(1).filter(is_passed_over).last() {
            Some(folder) => format!("{}/**", literal_glob(folder)),
            None => literal_glob(file),
        };
        Ok(Vec::from_iter(others.iter().map(exclusion).collect::<BTreeSet<_>>()))
    }
}

/// Matches what one of these globs over names does. One that is no glob matches nothing.
pub fn any_name_of(globs: &[String]) -> GlobSet {
    GlobSet::new(globs.iter().flat_map(|text| glob::over_names(text))).unwrap_or_default()
}

/// Whether a file is the project's own: not in a hidden folder, a fixture or a submodule.
pub fn is_own(root: &Path, file: &Path) -> bool {
    let is_foreign = |folder: &Path| {
        folder.file_name().map(|name| name.to_string_lossy()).is_some_and(|name| {
            name.starts_with('.') || NOT_OURS.contains(&&*name) || root.join(folder).join(".git").exists()
        })
    };
    file.to_str().is_some() && !file.ancestors().skip(1).any(is_foreign)
}

/// The files that a glob matches: the project's own, and the others.
pub fn own_and_foreign(root: &Path, glob: &str) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    Ok(files_matching(root, glob)?.into_iter().partition(|file| is_own(root, file)))
}

/// `names` in the folder that holds `file`.
pub fn glob_beside(file: &Path, names: &str) -> String {
    Path::new(&literal_glob(file.parent().unwrap_or(file))).join(names).to_string_lossy().into_owned()
}

/// A glob that matches only this path.
pub fn literal_glob(path: &Path) -> String {
    glob::escape(&path.to_string_lossy())
}
