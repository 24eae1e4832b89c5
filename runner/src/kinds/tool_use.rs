//! For `init`: which session tools a test drives. It is a guess from the text, which runs nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::init_files::is_own;
use super::python_use::PythonUse;
use super::shell_commands::{commands, is_lookup, split_prefixes};
use super::skip_guards::ShellLibraries;
use super::source_file::sample_of;
use crate::base::error::Result;
use crate::base::walk::files_matching;
use crate::model::Tool;

const SHELLS: &[&str] = &["sh", "bash", "zsh"];

/// A project's ways to every tool.
pub struct ToolUses<'a> {
    root: &'a Path,
    tools: Vec<(ShellUse, PythonUse)>,
    libraries: ShellLibraries<'a>,
}

impl<'a> ToolUses<'a> {
    pub fn new(root: &'a Path, is_test: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let scripts = files_matching(root, "**/*.{sh,bash,zsh}")?;
        let uses =
            |tool: &Tool| (ShellUse::new(root, tool.name(), &scripts, is_test), PythonUse::new(tool.name()));
        let tools = Tool::VARIANTS.iter().map(uses).collect();
        Ok(Self { root, tools, libraries: ShellLibraries::new(root, scripts) })
    }

    /// The tools that the tests in this file drive, or skip without.
    pub fn of_test(&mut self, file: &Path, holds_doctests: bool) -> Vec<&'static str> {
        let source = sample_of(&self.root.join(file));
        let is_python = file.extension().is_some_and(|it| it == "py");
        let names: Vec<&str> = self.tools.iter().map(|(shell, _)| shell.tool).collect();
        let needed = if is_python || holds_doctests {
            Vec::new()
        } else {
            self.libraries.needed_by(file, &source, &names)
        };
        let conftests =
            file.ancestors().skip(1).map(|folder| sample_of(&self.root.join(folder).join("conftest.py")));
        let is_used = |(shell, python): &&(ShellUse, PythonUse)| {
            if holds_doctests {
                python.is_in_examples(&source)
            } else if is_python {
                python.is_in(&source) || conftests.clone().any(|it| python.is_in_fixture_of(&it, &source))
            } else {
                needed.contains(&shell.tool) || shell.is_driven_by(&source)
            }
        };
        self.tools.iter().filter(is_used).map(|(shell, _)| shell.tool).collect()
    }
}

/// The ways of a project's scripts to one tool.
struct ShellUse {
    tool: &'static str,
    /// The names of the scripts that are named after the tool and drive it, such as `tmux-lab.sh`.
    helpers: Vec<String>,
}

impl ShellUse {
    fn new(root: &Path, tool: &'static str, scripts: &[PathBuf], is_test: &dyn Fn(&Path) -> bool) -> Self {
        let mut uses = Self { tool, helpers: Vec::new() };
        // A script that is called just as the tool is the project's own code for it, which most tests give a fake.
        let is_named = |file: &Path| {
            file.file_stem().is_some_and(|stem| stem != tool && stem.to_string_lossy().contains(tool))
        };
        let mut candidates: Vec<&PathBuf> =
            scripts.iter().filter(|file| is_named(file) && is_own(root, file) && !is_test(file)).collect();
        // Twice, for a helper that only loads another.
        for _ in 0..2 {
            let found = candidates.extract_if(.., |file| uses.is_driven_by(&sample_of(&root.join(file))));
            let names: Vec<String> =
                found.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect();
            uses.helpers.extend(names);
        }
        uses
    }

    /// A test that looks for the tool wants the real one, even if it then wraps that.
    fn is_driven_by(&self, source: &str) -> bool {
        let mut all = commands(source);
        let quoted = all.iter().filter_map(|words| match split_prefixes(words).1 {
            [program, line, ..] if program == "trap" || program == "eval" => Some(line),
            [program, flag, line, ..]
                if SHELLS.contains(&&**program) && flag.starts_with('-') && flag.ends_with('c') =>
            {
                Some(line)
            }
            _ => None,
        });
        all.extend(quoted.flat_map(|line| commands(line)).collect::<Vec<_>>());

        // As in `for name in jq tmux; do command -v "$name"`.
        let loops = all.iter().filter_map(|words| match split_prefixes(words).1 {
            [first, name, list @ ..] if first == "for" && list.iter().any(|it| it == self.tool) => {
                Some(name.as_str())
            }
            _ => None,
        });
        let variables: HashSet<&str> = loops.collect();
        let means_tool = |word: &String| {
            word == self.tool
                || word
                    .strip_prefix('$')
                    .is_some_and(|name| variables.contains(name.trim_matches(['{', '}'])))
        };
        // On a PATH of its own, it asks what the code under test will find.
        let looks_for = |words: &Vec<String>| {
            is_lookup(words) && words.iter().any(means_tool) && !words[0].starts_with("PATH=")
        };
        all.iter().any(looks_for)
            || (all.iter().any(|it| self.is_call(it)) && !all.iter().any(|it| self.is_fake(it)))
    }

    fn is_call(&self, words: &[String]) -> bool {
        let tool = self.tool;
        let is_default = |word: &String| word.ends_with(&format!(":-{tool}}}"));
        let is_program = |word: &String| {
            word == tool || (word.starts_with('/') && Path::new(word).ends_with(tool)) || is_default(word)
        };
        let is_helper = |word: &String| {
            Path::new(word)
                .file_stem()
                .is_some_and(|stem| self.helpers.iter().any(|helper| stem == &**helper))
        };
        match split_prefixes(words).1 {
            _ if is_lookup(words) => false,
            [program, argument, ..] if is_program(program) => argument != ">",
            [program, file, ..]
                if SHELLS.contains(&&**program) || [".", "source", "load"].contains(&&**program) =>
            {
                is_helper(file)
            }
            [program, ..] => is_helper(program),
            // A program's path is often kept in a variable.
            [] => words
                .iter()
                .any(|word| is_helper(word) || is_default(word) || word.contains(&format!("={tool} -"))),
        }
    }

    fn is_fake(&self, words: &[String]) -> bool {
        let is_its_file = |word: &String| word.ends_with(&format!("/{}", self.tool));
        match words {
            [name, brackets, ..] if name == self.tool && brackets == "()" => true,
            [first, name, ..] if first == "function" => name == self.tool,
            [first, rest @ ..] if first.contains("fake") || first.contains("stub") => {
                rest.iter().any(|it| it == self.tool)
            }
            [first, rest @ ..] if ["ln", "cp", "chmod"].contains(&&**first) => {
                rest.last().is_some_and(is_its_file)
            }
            _ => words.windows(2).any(|pair| pair[0] == ">" && is_its_file(&pair[1])),
        }
    }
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
