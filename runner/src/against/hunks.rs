//! Splits the fix into the hunks that `git diff` shows, for `--each-hunk`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::change::TreeEntry;
use crate::base::error::{Context, Error, Result};
use crate::base::git;

/// A hunk starts with `@@ -START,COUNT +START,COUNT @@`, where a count of 1 is left out.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@").expect("the pattern is valid")
});

pub struct Hunk {
    /// Relative to the top of the work tree.
    pub path: PathBuf,
    /// Its first changed line in the work tree, counted from 1.
    pub line: usize,
    undoing: Undoing,
}

enum Undoing {
    /// These lines, counted from 0, give way to the base's.
    Lines(Range<usize>, Vec<u8>),
    Mode,
    /// The file is new, gone, binary or a link.
    WholeFile(TreeEntry),
}

/// The hunks of one file, which is `now` in the work tree. `base` is a checkout of the base.
pub fn of_file(base: &Path, path: &Path, now: &TreeEntry) -> Result<Vec<Hunk>> {
    let hunk = |line, undoing| Hunk { path: path.to_owned(), line, undoing };
    let on_base =
        TreeEntry::read(base, path).context(|| format!("cannot read the base's {}", path.display()))?;
    let (
        TreeEntry::File { content: old, is_executable: was_executable },
        TreeEntry::File { content: new, is_executable },
    ) = (&on_base, now)
    else {
        return Ok(if on_base == *now { Vec::new() } else { vec![hunk(1, Undoing::WholeFile(on_base))] });
    };
    let mut hunks = Vec::new();
    if was_executable != is_executable {
        hunks.push(hunk(1, Undoing::Mode));
    }
    if old == new {
        return Ok(hunks);
    }
    let ranges = changed_ranges(&base.join(path), new)?;
    if ranges.is_empty() {
        return Ok(vec![hunk(1, Undoing::WholeFile(on_base))]);
    }
    let (old_lines, new_lines) = (lines(old), lines(new));
    for (old_range, new_range) in ranges {
        let replacement = &old_lines[old_range];
        let context =
            replacement.iter().zip(&new_lines[new_range.clone()]).take_while(|(old, new)| old == new);
        let line = new_range.start + context.count() + 1;
        hunks.push(hunk(line, Undoing::Lines(new_range, replacement.concat())));
    }
    Ok(hunks)
}

impl Hunk {
    /// The file as it is `now`, but without this hunk.
    pub fn undone(&self, now: &TreeEntry) -> TreeEntry {
        match (&self.undoing, now) {
            (Undoing::Lines(range, replacement), TreeEntry::File { content, is_executable }) => {
                let mut lines = lines(content);
                lines.splice(range.clone(), [replacement.as_slice()]);
                TreeEntry::File { content: lines.concat(), is_executable: *is_executable }
            }
            (Undoing::Mode, TreeEntry::File { content, is_executable }) => {
                TreeEntry::File { content: content.clone(), is_executable: !is_executable }
            }
            (Undoing::WholeFile(on_base), _) => on_base.clone(),
            _ => unreachable!("only a regular file has lines and a mode"),
        }
    }
}

fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

/// For each hunk, its lines in the old file and in the new content. A binary file has none.
fn changed_ranges(old_file: &Path, new: &[u8]) -> Result<Vec<(Range<usize>, Range<usize>)>> {
    let flags = [
        "diff",
        "--no-index",
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
        "-U3",
        "--inter-hunk-context=0",
        "--",
    ];
    let words = flags.iter().map(Path::new).chain([old_file, Path::new("-")]);
    // Outside any repository, no attribute makes git convert or filter the file.
    let diff = git::command(Path::new("/"), words).stdin_bytes(new).run().context(|| "cannot run git")?;
    if !matches!(diff.status.code(), Some(0 | 1)) {
        return Err(Error::setup(format!(
            "`git diff` failed: {}",
            String::from_utf8_lossy(&diff.stderr).trim()
        )));
    }
    let mut ranges = Vec::new();
    for header in HEADER.captures_iter(&diff.stdout) {
        let number =
            |group| header.get(group).and_then(|digits| str::from_utf8(digits.as_bytes()).ok()?.parse().ok());
        let range = |start: Option<usize>, count: Option<usize>| {
            // Only the range of an empty file starts at 0.
            let start = start.unwrap_or(1).saturating_sub(1);
            start..start + count.unwrap_or(1)
        };
        ranges.push((range(number(1), number(2)), range(number(3), number(4))));
    }
    Ok(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line of each hunk, and the text without that hunk.
    fn undo_each(old: &str, new: &str) -> Vec<(usize, String)> {
        let base = tempfile::tempdir().unwrap();
        std::fs::write(base.path().join("a"), old).unwrap();
        let now = TreeEntry::File { content: new.into(), is_executable: false };
        let hunks = of_file(base.path(), Path::new("a"), &now).unwrap();
        hunks
            .iter()
            .map(|hunk| (hunk.line, String::from_utf8_lossy(hunk.undone(&now).content()).into()))
            .collect()
    }

    #[test]
    fn each_hunk_is_undone_alone() {
        let text = |first: &str, last: &str| format!("top\n{first}{}{last}", "same\n".repeat(9));
        let expected = [(2, text("old\n", "new")), (13, text("new\nnew\n", "old\n"))];
        assert_eq!(undo_each(&text("old\n", "old\n"), &text("new\nnew\n", "new")), expected);
    }

    #[test]
    fn an_empty_or_binary_file_has_one_hunk() {
        assert_eq!(undo_each("", "a\n"), [(1, String::new())]);
        assert_eq!(undo_each("a\n", ""), [(1, "a\n".to_owned())]);
        assert_eq!(undo_each("\0a", "\0b"), [(1, "\0a".to_owned())]);
        assert_eq!(undo_each("a\n", "a\n"), []);
    }
}
