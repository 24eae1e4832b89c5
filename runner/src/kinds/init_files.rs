//! For `init`: from the test files of one kind to their families.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::init::{FamilyDraft, kind_line, list_line};
use super::source_file::sample_of;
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
        let tools: Vec<_> =
            self.files.iter().map(|(file, _)| tools_in(&sample_of(&root.join(file)))).collect();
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
                    "# {}  # a lab session, and a guarded stand-in for your own",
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

/// The session tools that a test starts, less those of which it makes a fake.
fn tools_in(source: &str) -> Vec<&'static str> {
    let code = || source.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    let starts = |line: &str, tool: &str| {
        line.match_indices(tool).any(|(at, _)| {
            let (before, after) = (line[..at].trim_end(), &line[at + tool.len()..]);
            let words = ["run", "exec", "command", "-v", "if", "then", "do", "!"];
            let as_command = before.is_empty()
                || before.ends_with(['|', '&', ';', '(', '`'])
                || words.contains(&before.rsplit(' ').next().unwrap_or(before));
            let is_quoted = before.matches('"').count() % 2 == 1 && !before.ends_with("$(");
            let as_command = as_command && !is_quoted;
            let as_list_head = ["[\"", "['", "(\"", "('"].iter().any(|opening| before.ends_with(opening));
            as_command && after.starts_with(' ') && !after.starts_with(" =")
                || as_list_head && after.starts_with(['"', '\'', ' '])
        })
    };
    let fakes = |line: &str, tool: &str| {
        line.starts_with(&format!("{tool}()"))
            || line.split_once('>').is_some_and(|(_, file)| file.contains(&format!("/{tool}")))
    };
    let runs = |tool: &&str| code().any(|line| starts(line, tool)) && !code().any(|line| fakes(line, tool));
    ["herdr", "tmux"].into_iter().filter(runs).collect()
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_tool_counts_where_it_is_started_and_not_faked() {
        for (source, expected) in [
            ("tmux new-session -d\nid=$(herdr pane list)\n", "herdr tmux"),
            ("command -v tmux >/dev/null || exit 77\n", "tmux"),
            ("subprocess.run([\"tmux\", \"ls\"])\n", "tmux"),
            ("# tmux ls\necho 'works without tmux at all'\ntmux = 1\nmy_tmux ls\n", ""),
            ("fail \"wrong order (tmux before herdr)\"\nid=\"$(herdr pane list)\"\n", "herdr"),
            ("cat > \"$bin/tmux\" <<EOF\nEOF\ntmux ls\n", ""),
        ] {
            assert_eq!(super::tools_in(source).join(" "), expected, "{source}");
        }
    }
}
