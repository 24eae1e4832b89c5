//! For `init`: turns the test files of one kind into families.
//!
//! A kind fills in a [`FileSuite`] and calls [`FileSuite::drafts`]. Tests that seem to drive a session tool, such as
//! tmux, get a family with a lab for that tool. All other tests share one plain family.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::init::{FamilyDraft, kind_line, list_line, parallel_hint};
use super::own_command::FileRun;
use super::source_file::sample_of;
use super::strays::is_in_other_repository;
use super::tool_use::ToolUses;
use crate::base::error::Result;
use crate::base::glob::{self, GlobSet};
use crate::base::walk::files_matching;
use crate::config::KindSyntax;

/// Folders whose files are a test's input, or another project's.
const FOREIGN_FOLDERS: &[&str] = &[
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
    /// The name of the plain family, and the start of the other families' names.
    pub name: String,
    /// The kind to write. It is `None` for the default kind, which needs no `kind` key.
    pub kind: Option<&'static KindSyntax>,
    /// The comment above the plain family.
    pub comment: &'static str,
    /// Each file, with a glob that would take it and those like it.
    pub files: Vec<(PathBuf, String)>,
    /// Globs for `discover`, over the files that would be such tests. One that matches no test is dropped.
    pub discover: BTreeSet<String>,
    /// More files that the runner's rules name, and that are no tests.
    pub lookalikes: BTreeSet<PathBuf>,
    /// The files whose only tests are their examples.
    pub doctests: BTreeSet<PathBuf>,
    /// Files that need no `exclude`, though they hold no test.
    pub without_tests: BTreeSet<PathBuf>,
    /// Globs over the names of folders that the runner does not enter.
    pub folders_passed_over: Vec<String>,
    /// Whether no file in a folder for fixtures, helpers or vendored code is taken for a test.
    pub skips_foreign_folders: bool,
    /// More lines of TOML for each of the families.
    pub lines: Vec<String>,
    /// Why the tests may run side by side, if that is known.
    pub parallel_because: Option<&'static str>,
    /// Whether the tests are taken to run the project's programs only if they name Cargo's folder for them.
    pub seldom_runs_programs: bool,
}

impl FileSuite {
    pub fn new(
        name: &str,
        kind: Option<&'static KindSyntax>,
        comment: &'static str,
        files: Vec<(PathBuf, String)>,
    ) -> Self {
        Self { name: name.to_owned(), kind, comment, files, ..Self::default() }
    }

    /// The suite of shell tests that all start in one way.
    pub fn of_run(
        name: &str,
        kind: Option<&'static KindSyntax>,
        comment: &'static str,
        run: &FileRun,
    ) -> Self {
        Self {
            lines: run.lines.clone(),
            parallel_because: run.is_parallel.then_some("as the project runs them"),
            skips_foreign_folders: true,
            ..Self::new(name, kind, comment, run.globbed_files())
        }
    }

    /// Drafts a family for each set of session tools that some tests seem to drive, and one for the other tests.
    pub fn drafts(&self, root: &Path) -> Result<Vec<FamilyDraft>> {
        if self.files.is_empty() {
            return Ok(Vec::new());
        }
        let is_test = |path: &Path| self.files.iter().any(|(file, _)| file == path);
        let mut tool_uses = ToolUses::new(root, &is_test)?;
        let mut by_tools: BTreeMap<Vec<&str>, Vec<&(PathBuf, String)>> = BTreeMap::new();
        for file_and_glob in &self.files {
            let (file, _) = file_and_glob;
            let tools = tool_uses.of_test(file, self.doctests.contains(file));
            by_tools.entry(tools).or_default().push(file_and_glob);
        }

        let discover = self.discover_globs(root)?;
        let mut unwanted = self.lookalikes.clone();
        for glob in &discover {
            unwanted.extend(
                files_matching(root, glob)?.into_iter().filter(|file| !is_in_other_repository(root, file)),
            );
        }
        let mut drafts = Vec::new();
        for (tools, files) in &by_tools {
            if tools.is_empty() {
                let has_lab_families = by_tools.len() > 1;
                drafts.push(self.plain_family(root, files, take(&mut unwanted), has_lab_families)?);
            } else {
                drafts.push(self.lab_family(tools, files));
            }
        }
        // Without a plain family, another must leave out what is no test.
        let exclusions = self.exclusions(root, &BTreeSet::new(), unwanted)?;
        if !exclusions.is_empty() {
            drafts[0].add_line(list_line("exclude", &exclusions));
        }
        drafts[0].discover = discover;
        let builds_used = self.builds_used(root)?;
        for draft in &mut drafts {
            draft.builds_used.clone_from(&builds_used);
        }
        Ok(drafts)
    }

    fn discover_globs(&self, root: &Path) -> Result<Vec<String>> {
        let tests: BTreeSet<&PathBuf> = self.files.iter().map(|(file, _)| file).collect();
        let mut globs = Vec::new();
        for glob in &self.discover {
            if files_matching(root, glob)?.iter().any(|file| tests.contains(file)) {
                globs.push(glob.clone());
            }
        }
        Ok(globs)
    }

    /// The family of the tests that drive no session tool. It takes them by globs, which will match new files too.
    fn plain_family(
        &self,
        root: &Path,
        files: &[&(PathBuf, String)],
        unwanted: BTreeSet<PathBuf>,
        has_lab_families: bool,
    ) -> Result<FamilyDraft> {
        let globs: BTreeSet<&String> = files.iter().map(|(_, glob)| glob).collect();
        let exclusions = self.exclusions(root, &globs, unwanted)?;
        let mut lines = Vec::from_iter(self.kind.map(kind_line));
        lines.push(list_line("tests", &Vec::from_iter(globs)));
        if !exclusions.is_empty() {
            lines.push(list_line("exclude", &exclusions));
        }
        lines.extend_from_slice(&self.lines);
        if has_lab_families {
            lines.push("remainder = true  # only what no other family takes".to_owned());
        }
        lines.push(self.parallel_line().unwrap_or_else(|| parallel_hint(&self.name)));
        Ok(FamilyDraft::new(&self.name, self.comment, lines))
    }

    fn parallel_line(&self) -> Option<String> {
        self.parallel_because.map(|why| format!("parallel = true  # {why}"))
    }

    /// The family of the tests that drive `tools`. It names each file.
    fn lab_family(&self, tools: &[&str], files: &[&(PathBuf, String)]) -> FamilyDraft {
        let paths: Vec<String> = files.iter().map(|(file, _)| literal_glob(file)).collect();
        let mut lines = Vec::from_iter(self.kind.map(kind_line));
        lines.push(list_line("tests", &paths));
        lines.extend_from_slice(&self.lines);
        lines.push(list_line("requires", tools));
        let labs = list_line("labs", tools);
        lines.push(format!("{labs}  # each test gets a lab, and starts in a stand-in for your own session"));
        lines.extend(self.parallel_line());
        let name = format!("{}-{}", self.name, tools.join("-"));
        let comment = format!(
            "These seem to run {}. Where that is missing, they skip and say so.",
            tools.join(" and ")
        );
        FamilyDraft::new(&name, &comment, lines)
    }

    /// The flags of the Cargo builds whose programs the tests may run, guessed from the paths that the tests name.
    pub fn builds_used(&self, root: &Path) -> Result<Vec<&'static str>> {
        // The pattern is loose, because a program's path may be put together from parts.
        let profile_folder =
            Regex::new(r"(?i)target\w*\W.{0,40}?\b(debug|release)\b").expect("the pattern is valid");
        let mut names_debug = false;
        let mut names_release = false;
        for file in self.tests_and_helpers(root)? {
            let text = sample_of(&root.join(file));
            for found in profile_folder.captures_iter(&text) {
                if found[1].eq_ignore_ascii_case("debug") {
                    names_debug = true;
                } else {
                    names_release = true;
                }
            }
        }
        let mut builds = Vec::new();
        if names_debug || (!names_release && !self.seldom_runs_programs) {
            builds.push("");
        }
        if names_release {
            builds.push(" --release");
        }
        Ok(builds)
    }

    /// The test files, and the scripts in the same top-level folders, which may be their helpers.
    fn tests_and_helpers(&self, root: &Path) -> Result<BTreeSet<PathBuf>> {
        let mut files = BTreeSet::new();
        let mut top_folders = BTreeSet::new();
        for (file, _) in &self.files {
            files.insert(file.clone());
            top_folders.extend(file.parent().and_then(|folder| folder.iter().next()));
        }
        for folder in top_folders {
            let glob = format!("{}/**/*.{{sh,bash,zsh,bats,py}}", literal_glob(folder.as_ref()));
            files.extend(files_matching(root, &glob)?);
        }
        Ok(files)
    }

    /// Globs for the files that the runner would not take, among `unwanted` and those that `globs` match.
    fn exclusions(
        &self,
        root: &Path,
        globs: &BTreeSet<&String>,
        mut unwanted: BTreeSet<PathBuf>,
    ) -> Result<Vec<String>> {
        for glob in globs {
            for file in files_matching(root, glob)? {
                if self.without_tests.contains(&file) {
                    unwanted.remove(&file);
                } else {
                    unwanted.insert(file);
                }
            }
        }
        for (file, _) in &self.files {
            unwanted.remove(file);
        }
        let passed_over = any_name_of(&self.folders_passed_over);
        let can_exclude_whole = |folder: &&Path| {
            let is_passed_over = folder
                .file_name()
                .is_some_and(|name| passed_over.is_match(name) || passed_over.is_match(folder));
            (is_passed_over || (self.skips_foreign_folders && is_foreign_folder(root, folder)))
                && !self.files.iter().any(|(file, _)| file.starts_with(folder))
        };
        let mut exclusions = BTreeSet::new();
        for file in &unwanted {
            let outermost_folder = file.ancestors().skip(1).filter(can_exclude_whole).last();
            exclusions.insert(match outermost_folder {
                Some(folder) => format!("{}/**", literal_glob(folder)),
                None => literal_glob(file),
            });
        }
        Ok(exclusions.into_iter().collect())
    }
}

/// Compiles globs over names into one set. A text that is no valid glob matches nothing.
pub fn any_name_of(globs: &[String]) -> GlobSet {
    GlobSet::new(globs.iter().flat_map(|text| glob::over_names(text))).unwrap_or_default()
}

/// Whether a file is the project's own: not in a hidden folder, a fixture or a submodule.
pub fn is_own(root: &Path, file: &Path) -> bool {
    file.to_str().is_some() && !file.ancestors().skip(1).any(|folder| is_foreign_folder(root, folder))
}

fn is_foreign_folder(root: &Path, folder: &Path) -> bool {
    let Some(name) = folder.file_name() else { return false };
    let name = name.to_string_lossy();
    name.starts_with('.')
        || FOREIGN_FOLDERS.contains(&name.as_ref())
        || root.join(folder).join(".git").exists()
}

/// The files that a glob matches: the project's own, and the others.
pub fn own_and_foreign(root: &Path, glob: &str) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    Ok(files_matching(root, glob)?.into_iter().partition(|file| is_own(root, file)))
}

/// A glob for the files that match `names` in the folder that holds `file`.
pub fn glob_beside(file: &Path, names: &str) -> String {
    Path::new(&literal_glob(file.parent().unwrap_or(file))).join(names).to_string_lossy().into_owned()
}

/// A glob for the files that match `names` anywhere in the top-level folder that holds `file`.
pub fn glob_in_top_folder(file: &Path, names: &str) -> String {
    match file.parent().and_then(|folder| folder.iter().next()) {
        Some(top) => format!("{}/**/{names}", literal_glob(top.as_ref())),
        None => names.to_owned(),
    }
}

/// A glob that matches only this path.
pub fn literal_glob(path: &Path) -> String {
    glob::escape(&path.to_string_lossy())
}
