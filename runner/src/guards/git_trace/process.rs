//! Reads what one git process has reported, and works out whether it may have written to the user's repository.
//!
//! These lines of a report matter. Each starts with a time and a place in git's source, unless the trace is brief.
//!
//! ```text
//! start git -C sub tag 'a b'
//! worktree /home/me/app
//! cmd_name tag (tag)
//! def_param scope:command PWD=/home/me
//! ```

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::commands::{CHANGING_FILES, file_of_config, only_reads};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::model::GitWrite;
use crate::policy::Checkout;

/// Git's own options whose value is the next word.
const OPTIONS_WITH_VALUE: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];

#[derive(Default)]
pub struct GitProcess {
    /// Git's name for what it runs. For a program such as `git-lfs`, that is `_run_dashed_`.
    name: String,
    /// The command as it was typed, which may be an alias, and the words after it.
    typed: String,
    arguments: Vec<String>,
    /// Where the `-C` options lead.
    moved_to: PathBuf,
    /// A bare repository has none, and git looks for none before it runs another program.
    work_trees: Vec<PathBuf>,
    git_directory: Option<PathBuf>,
    pwd: Option<PathBuf>,
}

impl GitProcess {
    /// Returns `None` if the report ends before git has named its command.
    pub fn read(report: &[u8]) -> Option<Self> {
        let mut process = Self::default();
        let mut lines = report.split(|byte| *byte == b'\n');
        while let Some(line) = lines.next() {
            match event_of(line) {
                (b"start", first_line) if process.typed.is_empty() => {
                    process.take_words(words_of_start(first_line, &mut lines)?);
                }
                (b"worktree", path) => process.work_trees.push(OsStr::from_bytes(path).into()),
                // After an alias, git names its command again.
                (b"cmd_name", names) => process.name = String::from_utf8_lossy(first_word(names).0).into(),
                (b"def_param", setting) => process.take_variable(setting),
                _ => {}
            }
        }
        (!process.name.is_empty()).then_some(process)
    }

    fn take_words(&mut self, words: Vec<String>) {
        let mut words = words.into_iter();
        let program = words.next().unwrap_or_default();
        if let Some(command) = program.rsplit('/').next().and_then(|name| name.strip_prefix("git-")) {
            self.typed = command.to_owned();
        }
        while self.typed.is_empty()
            && let Some(word) = words.next()
        {
            let (option, value) = match word.split_once('=') {
                Some((option, value)) => (option, Some(value.to_owned())),
                None if OPTIONS_WITH_VALUE.contains(&&*word) => (&*word, words.next()),
                None => (&*word, None),
            };
            match (option, value) {
                ("-C", Some(folder)) => self.moved_to.push(folder),
                ("--git-dir", Some(folder)) => self.git_directory = Some(folder.into()),
                _ if word.starts_with('-') => {}
                _ => self.typed = word,
            }
        }
        self.arguments = words.collect();
    }

    fn take_variable(&mut self, mut setting: &[u8]) {
        if setting.starts_with(b"scope:") {
            setting = first_word(setting).1;
        }
        let value_after =
            |start: &[u8]| setting.strip_prefix(start).map(OsStr::from_bytes).map(PathBuf::from);
        self.git_directory = value_after(b"GIT_DIR=").or(self.git_directory.take());
        self.pwd = value_after(b"PWD=").or(self.pwd.take());
    }

    pub fn write_to(&self, checkout: &Checkout) -> Option<GitWrite> {
        let is_program = matches!(&*self.name, "_run_dashed_" | "_run_shell_alias_");
        let command = if is_program { &self.typed } else { &self.name };
        let arguments = (*command == self.typed).then_some(&self.arguments[..]);
        if only_reads(command, arguments) || !self.works_on(checkout, is_program) {
            return None;
        }
        let is_used = |tree: &&AnyPath| self.work_trees.iter().any(|used| resolve(used) == ***tree);
        Some(match checkout.other_work_trees.iter().find(is_used) {
            Some(tree) if CHANGING_FILES.contains(&command.as_str()) => {
                GitWrite::InOtherTree { command: command.clone(), tree: tree.clone() }
            }
            _ => GitWrite::Command(command.clone()),
        })
    }

    fn works_on(&self, checkout: &Checkout, is_program: bool) -> bool {
        // Git does not report its folder. Without PWD, the best guess is the one in which tests start.
        let folder = self.pwd.as_deref().unwrap_or(&checkout.root).join(&self.moved_to);
        let start = self.work_trees.first().unwrap_or(&folder);
        if self.name == "config"
            && let Some(file) = file_of_config(&self.arguments)
        {
            return is_in_git_directory(&start.join(file), checkout);
        }
        // This is the far end of a push, and its argument names the repository.
        if self.name == "receive-pack" {
            return self.arguments.last().is_some_and(|path| is_repository(&folder.join(path), checkout));
        }
        if let Some(git_directory) = &self.git_directory {
            return is_in_git_directory(&start.join(git_directory), checkout);
        }
        if !self.work_trees.is_empty() {
            return self.work_trees.iter().any(|tree| is_repository(tree, checkout));
        }
        if is_program {
            let folder = resolve(&folder);
            let top = folder.ancestors().find(|above| above.join(".git").exists());
            return top.is_some_and(|top| is_repository(top, checkout));
        }
        is_in_git_directory(&folder, checkout)
    }
}

fn is_in_git_directory(path: &Path, checkout: &Checkout) -> bool {
    let path = resolve(path);
    checkout.git_directories.iter().any(|directory| lies_in(&path, directory))
}

/// Whether the path is the top of one of the repository's work trees, or lies in its git directory.
fn is_repository(path: &Path, checkout: &Checkout) -> bool {
    let path = resolve(path);
    if checkout.other_work_trees.iter().chain([&checkout.root]).any(|tree| **tree == *path) {
        return true;
    }
    // A work tree that is newer than the run is known by the file that leads to its git directory.
    let dot_git = path.join(".git");
    let link = if dot_git.is_file() { std::fs::read(&dot_git).unwrap_or_default() } else { Vec::new() };
    match link.strip_prefix(b"gitdir: ") {
        Some(target) => is_in_git_directory(&path.join(OsStr::from_bytes(target.trim_ascii_end())), checkout),
        None => is_in_git_directory(&dot_git, checkout),
    }
}

/// A line's event, and the rest of the line.
fn event_of(mut line: &[u8]) -> (&[u8], &[u8]) {
    let starts_with_time = matches!(line, [b'0'..=b'2', _, b':', ..]);
    if starts_with_time {
        let after_time = first_word(line).1;
        line = first_word(after_time).1.trim_ascii_start();
    }
    first_word(line)
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b' ', text) {
        Some(space) => (&text[..space], &text[space + 1..]),
        None => (text, &[]),
    }
}

/// The words are quoted as for a shell, and one with a line break goes on in the following lines.
fn words_of_start<'a>(
    first_line: &[u8],
    following: &mut impl Iterator<Item = &'a [u8]>,
) -> Option<Vec<String>> {
    let mut text = String::from_utf8_lossy(first_line).into_owned();
    loop {
        if let Some(words) = shlex::split(&text) {
            return Some(words);
        }
        loop {
            let line = following.next()?;
            text.push('\n');
            text.push_str(&String::from_utf8_lossy(line));
            if line.contains(&b'\'') {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_counts_only_in_the_users_repository() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for folder in ["app/.git/worktrees/new", "app/src", "new", "own/.git", "bare"] {
            std::fs::create_dir_all(top.join(folder)).unwrap();
        }
        std::fs::write(top.join("new/.git"), "gitdir: ../app/.git/worktrees/new\n").unwrap();
        let checkout = Checkout {
            root: top.join("app").into(),
            git_directories: vec![top.join("app/.git").into()],
            ..Checkout::default()
        };
        for (report, expected) in [
            ("start git tag a|worktree @/app|cmd_name tag (tag)", Some("tag")),
            ("start git tag a|worktree @/new|cmd_name tag (tag)", Some("tag")),
            ("start git tag a|worktree @/own|cmd_name tag (tag)", None),
            ("start git tag a|worktree @/gone|cmd_name tag (tag)", None),
            ("start git -c a.b=c -C src tag|worktree @/app|cmd_name tag (tag)", None),
            ("start git tag a|worktree @/own|cmd_name tag (tag)|def_param GIT_DIR=@/app/.git", Some("tag")),
            ("start git --git-dir @/own/.git tag a|worktree @/app|cmd_name tag (tag)", None),
            ("start git -C .git tag a|cmd_name tag (tag)", Some("tag")),
            (
                "start git tag a|cmd_name tag (tag)|def_param GIT_DIR=.|def_param scope:command PWD=@/app/.git",
                Some("tag"),
            ),
            ("start git -C @/bare tag a|cmd_name tag (tag)|def_param scope:command GIT_DIR=.", None),
            (
                "start git-receive-pack @/app/.|cmd_name receive-pack (push/receive-pack)",
                Some("receive-pack"),
            ),
            ("start git-receive-pack ../bare|cmd_name receive-pack (push/receive-pack)", None),
            ("start git config -f @/own/file a.b c|worktree @/app|cmd_name config (config)", None),
            ("start git config -f @/app/.git/config a.b c|cmd_name config (config)", Some("config")),
            ("start git -C src town sync|cmd_name _run_dashed_ (_run_dashed_)", Some("town")),
            ("start git town sync|cmd_name _run_dashed_ (_run_dashed_)|def_param PWD=@/own", None),
            ("start git b|cmd_name _run_dashed_ (x)|worktree @/app|cmd_name branch (branch)", Some("branch")),
            ("start git commit -m 'a|worktree @/app|it'\\''s'|worktree @/own|cmd_name commit (commit)", None),
            (
                "01:02:03.000004 a.c:5   start git gc|01:02:03.000004 b.c:6 worktree @/app|cmd_name gc (gc)",
                Some("gc"),
            ),
        ] {
            let text = report.replace('|', "\n").replace('@', top.to_str().unwrap());
            let write = GitProcess::read(text.as_bytes()).unwrap().write_to(&checkout);
            assert_eq!(write, expected.map(|name| GitWrite::Command(name.into())), "{report}");
        }
        assert!(GitProcess::read(b"start git tag a\nerror not a git repository\n").is_none());
    }
}
