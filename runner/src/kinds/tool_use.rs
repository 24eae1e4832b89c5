//! For `init`: which session tools a test drives. It is a guess from the text, which runs nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use regex::bytes::Regex;
use strum::VariantArray;

use super::init_files::own_files;
use super::shell_commands::commands;
use super::source_file::sample_of;
use crate::base::error::Result;
use crate::model::Tool;

/// Words that run the command after them, beside assignments and options.
const PREFIXES: &[&str] = &[
    "if", "elif", "while", "until", "then", "else", "do", "!", "{", "time", "exec", "command", "env", "run",
    "nohup", "setsid", "timeout", "()",
];
const SHELLS: &[&str] = &["sh", "bash", "zsh"];

/// A project's ways to one tool.
pub struct ToolUse {
    tool: &'static str,
    in_python: Regex,
    /// The names of the scripts that are named after the tool and drive it, such as `tmux-lab.sh`.
    helpers: Vec<String>,
}

impl ToolUse {
    pub fn of_each_tool(root: &Path, is_test: &dyn Fn(&Path) -> bool) -> Result<Vec<Self>> {
        Tool::VARIANTS.iter().map(|tool| Self::new(root, tool.name(), is_test)).collect()
    }

    fn new(root: &Path, tool: &'static str, is_test: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let mut uses = Self::without_helpers(tool);
        let mut candidates: Vec<PathBuf> = own_files(root, &format!("**/*{tool}*.{{sh,bash,zsh}}"))?;
        // A script that is called just as the tool is the project's own code for it, which most tests give a fake.
        candidates.retain(|file| file.file_stem().is_some_and(|stem| stem != tool) && !is_test(file));
        // Twice, for a helper that only loads another.
        for _ in 0..2 {
            let found =
                candidates.extract_if(.., |file| uses.is_driven_by_shell(&sample_of(&root.join(file))));
            let names: Vec<String> =
                found.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect();
            uses.helpers.extend(names);
        }
        Ok(uses)
    }

    fn without_helpers(tool: &'static str) -> Self {
        let starters =
            "run|call|check_call|check_output|getoutput|Popen|popen|system|spawn|which|split|exec[a-z]*";
        let as_argument = format!(r#"\b({starters})\(\s*[\[(]?\s*f?["']{tool}["' ]"#);
        let as_list = format!(r#"(?s)subprocess.*(=|return)\s*\[\s*["']{tool}["'],\s*(["']-|\*)"#);
        let in_python = Regex::new(&format!("(?-u){as_argument}|{as_list}")).expect("the pattern is fixed");
        Self { tool, in_python, helpers: Vec::new() }
    }

    /// The tool's name, if the test in this file drives it.
    pub fn by_test(&self, file: &Path, source: &str) -> Option<&'static str> {
        let is_driven = if file.extension().is_some_and(|it| it == "py") {
            let code: Vec<&str> = source.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
            self.in_python.is_match(code.join("\n").as_bytes())
        } else {
            self.is_driven_by_shell(source)
        };
        is_driven.then_some(self.tool)
    }

    /// A test that looks for the tool wants the real one, even if it then wraps that.
    fn is_driven_by_shell(&self, source: &str) -> bool {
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

fn is_lookup(words: &[String]) -> bool {
    let (prefixes, command) = split_prefixes(words);
    prefixes.windows(2).any(|pair| pair[0] == "command" && pair[1].eq_ignore_ascii_case("-v"))
        || command.first().is_some_and(|program| ["which", "type", "hash"].contains(&&**program))
}

/// What comes before the program, and the rest. A function may begin on the line that names it.
fn split_prefixes(words: &[String]) -> (&[String], &[String]) {
    let is_prefix = |word: &&String| {
        PREFIXES.contains(&word.as_str())
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            // The operand of `env -u`.
            || word.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
    };
    let name = match words {
        [first, second, ..] if first == "function" || second == "()" => 2,
        _ => 0,
    };
    words.split_at(name + words[name..].iter().take_while(is_prefix).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tools(file: &str, source: &str) -> String {
        let uses = ["herdr", "tmux"]
            .map(|tool| ToolUse { helpers: vec![format!("{tool}-lab")], ..ToolUse::without_helpers(tool) });
        uses.iter().filter_map(|uses| uses.by_test(file.as_ref(), source)).collect::<Vec<_>>().join(" ")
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
            assert_eq!(tools("a.sh", source), expected, "{source}");
        }
    }

    #[test]
    fn python_drives_what_it_starts_or_looks_for() {
        for (source, expected) in [
            ("subprocess.run(\n    [\"tmux\", \"ls\"])", "tmux"),
            ("os.system(f'herdr pane close {pane}')", "herdr"),
            ("skipif(not shutil.which('tmux'))", "tmux"),
            ("import subprocess\nwords = ['tmux', '-L', name]", "tmux"),
            ("import subprocess\nnames = ['tmux', 'screen']", ""),
            (
                "assert {\"herdr\": 1}[\"herdr\"] == 2\nprint(\"tmux is nice\")\ntmux = 1\n# run('tmux ls')",
                "",
            ),
        ] {
            assert_eq!(tools("test_a.py", source), expected, "{source}");
        }
    }
}
