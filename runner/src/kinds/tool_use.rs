//! For `init`: guesses which session tools a test drives. The guess comes from the test's text, and runs nothing.
//!
//! [`ToolUses`] is the way in. Shell scripts are read here, with help from `skip_guards`, and Python in `python_use`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::init_files::is_own;
use super::python_use::PythonUse;
use super::shell_commands::{commands, is_lookup, is_lookup_on_usual_path, split_prefixes};
use super::skip_guards::ShellLibraries;
use super::source_file::sample_of;
use crate::base::error::Result;
use crate::base::walk::files_matching;
use crate::model::Tool;

const SHELLS: &[&str] = &["sh", "bash", "zsh"];

/// Recognises the use of each session tool in one project's tests.
pub struct ToolUses<'a> {
    root: &'a Path,
    tools: Vec<(ShellUse, PythonUse)>,
    libraries: ShellLibraries<'a>,
}

impl<'a> ToolUses<'a> {
    pub fn new(root: &'a Path, is_test: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let scripts = files_matching(root, "**/*.{sh,bash,zsh}")?;
        let mut tools = Vec::new();
        for tool in Tool::VARIANTS {
            tools.push((ShellUse::new(root, tool.name(), &scripts, is_test), PythonUse::new(tool.name())));
        }
        Ok(Self { root, tools, libraries: ShellLibraries::new(root, scripts) })
    }

    /// The tools that the tests in this file drive, or skip without.
    pub fn of_test(&mut self, file: &Path, holds_doctests: bool) -> Vec<&'static str> {
        let source = sample_of(&self.root.join(file));
        let is_python = file.extension().is_some_and(|extension| extension == "py");
        let skips_without = if is_python || holds_doctests {
            Vec::new()
        } else {
            let names: Vec<&str> = self.tools.iter().map(|(shell, _)| shell.tool).collect();
            self.libraries.needed_by(file, &source, &names)
        };
        let mut used = Vec::new();
        for (shell, python) in &self.tools {
            let is_used = if holds_doctests {
                python.is_in_examples(&source)
            } else if is_python {
                python.is_in(&source)
                    || self.conftests_above(file).any(|conftest| python.is_in_fixture_of(&conftest, &source))
            } else {
                skips_without.contains(&shell.tool) || shell.is_driven_by(&source)
            };
            if is_used {
                used.push(shell.tool);
            }
        }
        used
    }

    /// The text of the conftest.py in each folder above the file.
    fn conftests_above(&self, file: &Path) -> impl Iterator<Item = String> {
        file.ancestors().skip(1).map(|folder| sample_of(&self.root.join(folder).join("conftest.py")))
    }
}

/// Recognises the use of one tool in a project's shell scripts.
struct ShellUse {
    tool: &'static str,
    /// The stems of the scripts that are named after the tool and drive it, such as `tmux-lab` for `tmux-lab.sh`.
    helpers: Vec<String>,
}

impl ShellUse {
    fn new(root: &Path, tool: &'static str, scripts: &[PathBuf], is_test: &dyn Fn(&Path) -> bool) -> Self {
        let mut uses = Self { tool, helpers: Vec::new() };
        // A script with exactly the tool's name is the project's own code for the tool, which most tests give a fake.
        let is_named_after_tool = |file: &Path| {
            file.file_stem().is_some_and(|stem| stem != tool && stem.to_string_lossy().contains(tool))
        };
        let mut candidates: Vec<&PathBuf> = scripts
            .iter()
            .filter(|file| is_named_after_tool(file) && is_own(root, file) && !is_test(file))
            .collect();
        // The second round finds the helpers that only load another helper.
        for _ in 0..2 {
            let found = candidates.extract_if(.., |file| uses.is_driven_by(&sample_of(&root.join(file))));
            let names: Vec<String> =
                found.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect();
            uses.helpers.extend(names);
        }
        uses
    }

    /// Whether the script looks for the tool, or calls it without making a fake of it. A test that looks for the tool
    /// wants the real one, even if it then wraps that.
    fn is_driven_by(&self, source: &str) -> bool {
        let commands = commands_with_quoted(source);
        if self.is_looked_for(&commands) {
            return true;
        }
        commands.iter().any(|words| self.is_call(words))
            && !commands.iter().any(|words| self.makes_fake(words))
    }

    fn is_looked_for(&self, commands: &[Vec<String>]) -> bool {
        // A loop's variable may stand for the tool, as in `for name in jq tmux; do command -v "$name"`.
        let mut variables = HashSet::new();
        for words in commands {
            if let [first, name, list @ ..] = split_prefixes(words).1
                && first == "for"
                && list.iter().any(|item| item == self.tool)
            {
                variables.insert(name.as_str());
            }
        }
        let means_tool = |word: &String| match word.strip_prefix('$') {
            Some(name) => variables.contains(name.trim_matches(['{', '}'])),
            None => word == self.tool,
        };
        commands.iter().any(|words| is_lookup_on_usual_path(words) && words.iter().any(means_tool))
    }

    /// Whether the command runs the tool or one of its helpers.
    fn is_call(&self, words: &[String]) -> bool {
        if is_lookup(words) {
            return false;
        }
        match split_prefixes(words).1 {
            [program, argument, ..] if self.is_program(program) => argument != ">",
            [program, file, ..] if runs_a_script(program) => self.is_helper(file),
            [program, ..] => self.is_helper(program),
            // The command has only assignments. A program's path is often kept in a variable.
            [] => words.iter().any(|word| {
                self.is_helper(word)
                    || self.defaults_to_tool(word)
                    || word.contains(&format!("={} -", self.tool))
            }),
        }
    }

    fn is_program(&self, word: &str) -> bool {
        let is_absolute_path = word.starts_with('/') && Path::new(word).ends_with(self.tool);
        word == self.tool || is_absolute_path || self.defaults_to_tool(word)
    }

    /// Whether the word is like `${TMUX_BIN:-tmux}`.
    fn defaults_to_tool(&self, word: &str) -> bool {
        word.ends_with(&format!(":-{}}}", self.tool))
    }

    fn is_helper(&self, word: &str) -> bool {
        let Some(stem) = Path::new(word).file_stem() else { return false };
        self.helpers.iter().any(|helper| stem == helper.as_str())
    }

    /// Whether the command defines a function, or makes a file, with the tool's name.
    fn makes_fake(&self, words: &[String]) -> bool {
        let is_path_of_tool = |word: &String| word.ends_with(&format!("/{}", self.tool));
        match words {
            [name, brackets, ..] if name == self.tool && brackets == "()" => true,
            [first, name, ..] if first == "function" => name == self.tool,
            [first, rest @ ..] if first.contains("fake") || first.contains("stub") => {
                rest.iter().any(|word| word == self.tool)
            }
            [first, rest @ ..] if ["ln", "cp", "chmod"].contains(&first.as_str()) => {
                rest.last().is_some_and(is_path_of_tool)
            }
            _ => words.windows(2).any(|pair| pair[0] == ">" && is_path_of_tool(&pair[1])),
        }
    }
}

/// Whether the program runs or loads the script that its first argument names.
fn runs_a_script(program: &str) -> bool {
    SHELLS.contains(&program) || [".", "source", "load"].contains(&program)
}

/// A script's commands, followed by those in the strings that it gives to `trap`, `eval` and `sh -c`.
fn commands_with_quoted(source: &str) -> Vec<Vec<String>> {
    let mut all = commands(source);
    let mut quoted = Vec::new();
    for words in &all {
        match split_prefixes(words).1 {
            [program, line, ..] if program == "trap" || program == "eval" => quoted.extend(commands(line)),
            [program, flag, line, ..]
                if SHELLS.contains(&program.as_str()) && flag.starts_with('-') && flag.ends_with('c') =>
            {
                quoted.extend(commands(line))
            }
            _ => {}
        }
    }
    all.extend(quoted);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tools(source: &str) -> String {
        let is_driven = |tool: &&'static str| {
            ShellUse { tool, helpers: vec![format!("{tool}-lab")] }.is_driven_by(source)
        };
        ["herdr", "tmux"].into_iter().filter(is_driven).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_script_drives_what_it_calls_or_looks_for() {
        for (source, expected) in [
            ("tmux new-session -d\nid=\"$(herdr pane list)\"", "herdr tmux"),
            ("if ! A=1 env -u TMUX timeout 5 tmux ls; then :; fi", "tmux"),
            ("command -v tmux >/dev/null || exit 77\n. lib.sh", "tmux"),
            ("real=$(command -v herdr)\ncat > \"$bin/herdr\" <<EOF\nEOF", "herdr"),
            ("\"$ROOT/bin/herdr-lab.sh\" run a", "herdr"),
            (". tests/tmux-lab.sh", "tmux"),
            ("lab=${LAB:-$ROOT/herdr-lab.sh}", "herdr"),
            ("for name in jq herdr; do command -v \"${name}\" || exit 77; done", "herdr"),
            ("for name in tmux herdr; do echo $name; done; PATH=$bin command -v tmux", ""),
            ("a() { A=1 herdr \"$@\"; }\nfunction b() { tmux ls; }", "herdr tmux"),
            ("trap 'tmux kill-server' EXIT; sh -ec 'herdr status'", "herdr tmux"),
            ("/usr/bin/tmux ls; \"${HERDR:-herdr}\" status", "herdr tmux"),
            ("echo checking which backend is tmux; PATH=$bin command -v herdr 2>&1", ""),
            ("a=${A:-herdr}; b='tmux -L mine'", "herdr tmux"),
            ("backend=tmux", ""),
            ("grep -q usage bin/herdr-lab.sh", ""),
            ("# tmux ls\necho 'works; tmux is not needed' # or; tmux ls\nmy_tmux ls", ""),
            ("fail \"wrong order (tmux before\ntmux after)\"", ""),
            ("cat <<-'EOF'\ntmux ls\n\tEOF\nherdr status", "herdr"),
            ("tools=(tmux herdr)\ncase $1 in tmux|herdr) ;; esac\ncommand -v jq && echo tmux", ""),
            ("cat > \"$bin/tmux\" <<EOF\nEOF\ntmux ls", ""),
            ("tmux() { :; }\ntmux ls", ""),
        ] {
            assert_eq!(tools(source), expected, "{source}");
        }
    }
}
