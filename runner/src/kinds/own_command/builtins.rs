//! The commands whose effect is known without running them: a shell's own, and those that only work out a path.

use std::path::Path;

use super::follower::Follower;
use super::reading::COST_OF_FILE;
use super::shell::{ShellJump, ShellState, ShellStatus, assignment};
use super::shell_syntax::parse;
use super::steps::TestStep;
use super::values::{self, ROOT, UNKNOWN, in_project, is_known};
use crate::base::host::is_executable;
use crate::base::walk::files_matching;
use crate::kinds::init_files::literal_glob;

impl Follower<'_> {
    /// Returns `None` for any other command.
    pub(super) fn follow_builtin(&mut self, words: &[String], shell: &mut ShellState) -> Option<ShellStatus> {
        let texts = Vec::from_iter(words.iter().map(String::as_str));
        if let Some(output) = self.printed_by(&texts, shell) {
            // What goes into a file or a pipe may prepare the tests.
            if self.is_connected {
                return None;
            }
            if let Some(captured) = &mut self.output {
                captured.push_str(&output);
                captured.push('\n');
            }
            return Some(Ok(true));
        }
        Some(match texts[..] {
            ["set", "--", ..] => {
                shell.arguments = words[2..].to_vec();
                Ok(true)
            }
            ["set", ref options @ ..] if options.contains(&"-a") => Err(ShellJump::Lost),
            ["true" | ":" | "set" | "shopt" | "trap" | "wait", ..] | ["hash", "-r"] => Ok(true),
            ["false"] => Ok(false),
            ["getopts", ..] if shell.arguments.is_empty() => Ok(false),
            ["shift"] => {
                shell.arguments.drain(..shell.arguments.len().min(1));
                Ok(true)
            }
            ["unset", ref names @ ..] => {
                shell.variables.retain(|name, _| !names.contains(&name.as_str()));
                Ok(true)
            }
            ["exit"] | ["exit", "0"] => Err(ShellJump::Exit(true)),
            ["exit", _] => Err(ShellJump::Exit(false)),
            ["return"] | ["return", "0"] => Err(ShellJump::Return(true)),
            ["return", code] if is_known(code) => Err(ShellJump::Return(false)),
            ["continue"] => Err(ShellJump::Continue),
            ["cd", folder] | ["cd", "--" | "-P", folder] => self.enter(folder, shell),
            // As a statement, this is an assertion of the command's own.
            ["[" | "[[" | "test", ..] if !self.is_condition => return None,
            ["[", ref operands @ .., "]"] | ["[[", ref operands @ .., "]]"] | ["test", ref operands @ ..] => {
                self.condition(operands, &shell.folder).ok_or(ShellJump::Lost)
            }
            ["command", "-v", name] | ["type", "-p" | "-P", name] | ["which" | "type" | "hash", name] => {
                self.look_up(name, shell)
            }
            ["." | "source", file] => self.source(file, shell),
            ["exec", _, ..] => {
                self.follow_program(&words[1..], shell.for_child());
                Err(ShellJump::Exit(true))
            }
            [
                "cd" | "pushd" | "popd" | "eval" | "read" | "break" | "return" | "shift" | "." | "source",
                ..,
            ] => Err(ShellJump::Lost),
            _ => return None,
        })
    }

    /// What the command prints, if it does nothing else.
    fn printed_by(&mut self, words: &[&str], shell: &ShellState) -> Option<String> {
        let words = Vec::from_iter(words.iter().copied().filter(|word| *word != "--"));
        Some(match words[..] {
            ["echo", ref rest @ ..] => rest.join(" "),
            ["printf", "%s" | "%s\\n", text] => text.to_owned(),
            ["printf" | "tput" | "date" | "uname" | "nproc", ..] => UNKNOWN.to_owned(),
            ["pwd", ..] => values::absolute(&shell.folder),
            ["git", "rev-parse", "--show-toplevel"] if self.root.join(".git").exists() => ROOT.to_owned(),
            ["dirname" | "basename", path, ..] if path == ROOT || !is_known(path) => UNKNOWN.to_owned(),
            ["dirname", path] => {
                path.trim_end_matches('/').rsplit_once('/').map_or(".", |parts| parts.0).to_owned()
            }
            ["basename", path, ref ending @ ..] => {
                let name = path.trim_end_matches('/').rsplit('/').next()?;
                name.strip_suffix(&ending.concat()).unwrap_or(name).to_owned()
            }
            ["realpath", path] | ["readlink", "-f", path] => {
                values::absolute(&in_project(&shell.folder, path)?)
            }
            ["ls", ref files @ ..] if files.iter().all(|file| self.is_file(&shell.folder, file)) => {
                if files.is_empty() { UNKNOWN.to_owned() } else { files.join("\n") }
            }
            ["find", folder, "-name", names]
            | ["find", folder, "-type", "f", "-name", names]
            | ["find", folder, "-name", names, "-type", "f"] => {
                self.found_in(&shell.folder, folder, names)?
            }
            _ => return None,
        })
    }

    fn found_in(&mut self, from: &Path, written: &str, names: &str) -> Option<String> {
        if !self.spend(COST_OF_FILE) {
            return None;
        }
        let folder = in_project(from, written)?;
        let glob = Path::new(&literal_glob(&folder)).join("**").join(names).display().to_string();
        let mut lines = Vec::new();
        for file in files_matching(self.root, &glob).ok()? {
            lines.push(Path::new(written).join(file.strip_prefix(&folder).ok()?).display().to_string());
            self.wildcards.insert(file, glob.clone());
        }
        Some(lines.join("\n"))
    }

    pub(super) fn is_file(&self, folder: &Path, word: &str) -> bool {
        in_project(folder, word).is_some_and(|path| self.root.join(path).is_file())
    }

    fn enter(&self, word: &str, shell: &mut ShellState) -> ShellStatus {
        let folder = in_project(&shell.folder, word).filter(|folder| self.root.join(folder).is_dir());
        shell.folder = folder.ok_or(ShellJump::Lost)?;
        Ok(true)
    }

    fn condition(&self, operands: &[&str], folder: &Path) -> Option<bool> {
        if operands.iter().any(|operand| operand.contains(UNKNOWN)) {
            return None;
        }
        // A file that is missing now may be there once a test has run.
        let on_disk = |word: &str| {
            let path = self.root.join(in_project(folder, word)?);
            (path.exists() || !self.steps.iter().any(TestStep::runs_tests)).then_some(path)
        };
        Some(match *operands {
            [] | ["-t", _] => false,
            ["-z", text] => text.is_empty(),
            [text] | ["-n", text] => !text.is_empty(),
            ["-e" | "-r", path] => on_disk(path)?.exists(),
            ["-f", path] => on_disk(path)?.is_file(),
            ["-d", path] => on_disk(path)?.is_dir(),
            ["-x", path] => is_executable(&on_disk(path)?),
            ["!", ref rest @ ..] if rest.len() <= 3 => !self.condition(rest, folder)?,
            [left, _, right] if !is_known(left) || !is_known(right) || right.contains(['*', '?']) => {
                return None;
            }
            [left, "=" | "==", right] => left == right,
            [left, "!=", right] => left != right,
            [left, comparison, right] => {
                let order = left.parse::<i64>().ok()?.cmp(&right.parse().ok()?);
                match comparison {
                    "-eq" => order.is_eq(),
                    "-ne" => order.is_ne(),
                    "-gt" => order.is_gt(),
                    "-ge" => order.is_ge(),
                    "-lt" => order.is_lt(),
                    "-le" => order.is_le(),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// A program's bare name stands for its path, which differs from machine to machine.
    fn look_up(&mut self, name: &str, shell: &ShellState) -> ShellStatus {
        if !is_known(name) {
            return Err(ShellJump::Lost);
        }
        let mut added_folders = shell.variables.get("PATH").into_iter().flat_map(|path| path.split(':'));
        let is_found = if name.contains('/') {
            self.is_file(&shell.folder, name) || is_executable(name.as_ref())
        } else {
            self.host.which(name).is_some()
                || added_folders.any(|folder| self.is_file(&shell.folder, &format!("{folder}/{name}")))
        };
        if is_found && let Some(captured) = &mut self.output {
            captured.push_str(name);
        }
        Ok(is_found)
    }

    fn source(&mut self, word: &str, shell: &mut ShellState) -> ShellStatus {
        // A pytest family activates the project's virtualenv by itself.
        if word.ends_with("bin/activate") {
            return Ok(true);
        }
        let tree = self.read(&shell.folder, word).and_then(|text| parse(&text)).ok_or(ShellJump::Lost)?;
        if !self.open(&shell.folder, word) {
            return Err(ShellJump::Lost);
        }
        let outer = shell.variables.insert("BASH_SOURCE".to_owned(), word.to_owned());
        let status = self.follow_node(&tree, shell);
        self.close();
        shell.variables.insert("BASH_SOURCE".to_owned(), outer.unwrap_or_default());
        if let Err(ShellJump::Return(succeeds)) = status { Ok(succeeds) } else { status }
    }
}

/// Takes off the words that only start the next one, and gives `shell` the variables among them.
pub fn without_starters<'a>(mut words: &'a [String], shell: &mut ShellState) -> &'a [String] {
    loop {
        let texts = Vec::from_iter(words.iter().take(3).map(String::as_str));
        words = match texts[..] {
            [first, _, ..] if assignment(first).is_some() => {
                let (name, value) = first.split_once('=').unwrap_or_default();
                shell.export(name, value.to_owned());
                &words[1..]
            }
            ["env" | "/usr/bin/env" | "cross-env" | "time" | "command", next, ..]
                if !next.starts_with('-') =>
            {
                &words[1..]
            }
            ["npx", next, ..] if !next.starts_with('-') => {
                add_node_programs(shell);
                &words[1..]
            }
            _ => return words,
        };
    }
}

/// Puts `node_modules/.bin` first on PATH, as package managers do.
pub fn add_node_programs(shell: &mut ShellState) {
    let folder = values::absolute(&shell.folder.join("node_modules/.bin"));
    let path = shell.variables.get("PATH").cloned().unwrap_or_else(|| values::inherited("PATH"));
    if !path.starts_with(&folder) {
        shell.export("PATH", format!("{folder}:{path}"));
    }
}
