//! For `init`: whether a shell test skips when a tool is missing.
//!
//! The check often lies in a function or in a sourced file, as in `need tmux`. So this follows the files that a test
//! sources, and looks for a search for the tool that a skip follows closely. It runs nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::shell_commands::{commands, is_lookup_on_usual_path, split_prefixes};
use super::source_file::sample_of;

/// How many commands after a look-up still belong to it, as in `if ! which a; then echo b; exit 77`.
const SKIP_DISTANCE: usize = 3;

/// One command, as its words.
type Words = Vec<String>;

/// A script's commands, with those of its functions set apart.
#[derive(Default)]
struct ShellOutline {
    top: Vec<Words>,
    functions: Vec<(String, Vec<Words>)>,
}

impl ShellOutline {
    fn of(source: &str) -> Self {
        let mut outline = Self::default();
        // Inside a function, this counts the braces that are open.
        let mut open_braces: Option<usize> = None;
        for words in commands(source).into_iter().filter(|words| !words.is_empty()) {
            if open_braces.is_none()
                && let Some(name) = function_defined_by(&words)
            {
                outline.functions.push((name.clone(), Vec::new()));
                open_braces = Some(0);
            }
            let (Some(open), Some((_, body))) = (open_braces, outline.functions.last_mut()) else {
                outline.top.push(words);
                continue;
            };
            let opened = words.iter().filter(|word| *word == "{").count();
            let closed = words.iter().filter(|word| *word == "}").count();
            let still_open = (open + opened).saturating_sub(closed);
            let ends_function = still_open == 0 && closed > 0;
            open_braces = if ends_function { None } else { Some(still_open) };
            body.push(words);
        }
        outline
    }

    /// The commands of each function, and then those outside any function.
    fn bodies(&self) -> impl Iterator<Item = &Vec<Words>> {
        self.functions.iter().map(|(_, body)| body).chain([&self.top])
    }

    /// The names of the files that the script reads with `.`, `source` or `load`.
    fn sourced(&self) -> impl Iterator<Item = &str> {
        self.bodies().flatten().filter_map(|words| match split_prefixes(words).1 {
            [program, file, ..] if [".", "source", "load"].contains(&&**program) => file.rsplit('/').next(),
            _ => None,
        })
    }
}

fn function_defined_by(words: &[String]) -> Option<&String> {
    match words {
        [first, name, ..] if first == "function" => Some(name),
        [name, second, ..] if second == "()" => Some(name),
        _ => None,
    }
}

/// A project's shell files, each read when a test first names it.
pub struct ShellLibraries<'a> {
    root: &'a Path,
    files: Vec<PathBuf>,
    read: HashMap<PathBuf, ShellOutline>,
}

impl<'a> ShellLibraries<'a> {
    pub fn new(root: &'a Path, files: Vec<PathBuf>) -> Self {
        Self { root, files, read: HashMap::new() }
    }

    /// Those of `tools` without which the test in this file skips.
    pub fn needed_by<'t>(&mut self, file: &Path, source: &str, tools: &[&'t str]) -> Vec<&'t str> {
        let test = ShellOutline::of(source);
        let mut used = BTreeSet::new();
        let mut pending: Vec<PathBuf> = test.sourced().filter_map(|name| self.find(file, name)).collect();
        while let Some(library) = pending.pop() {
            if used.insert(library.clone()) {
                let read = || ShellOutline::of(&sample_of(&self.root.join(&library)));
                self.read.entry(library.clone()).or_insert_with(read);
                pending.extend(self.read[&library].sourced().filter_map(|name| self.find(&library, name)));
            }
        }
        let libraries: Vec<&ShellOutline> = used.iter().map(|file| &self.read[file]).chain([&test]).collect();
        tools.iter().copied().filter(|tool| skips_without(tool, &test, &libraries)).collect()
    }

    /// Finds the file that the script `from` sources as `name`. Its path is mostly written with variables, so
    /// this takes the nearest file of that name. bats' `load` adds `.bash` to the name.
    fn find(&self, from: &Path, name: &str) -> Option<PathBuf> {
        let with_extension = format!("{name}.bash");
        let named = self.files.iter().filter(|file| file.ends_with(name) || file.ends_with(&with_extension));
        named.max_by_key(|file| file.iter().zip(from).take_while(|(a, b)| a == b).count()).cloned()
    }
}

/// Whether the test skips without the tool. `libraries` are the files that it sources, and the test itself.
fn skips_without(tool: &str, test: &ShellOutline, libraries: &[&ShellOutline]) -> bool {
    let is_tool = |word: &String| word.rsplit('/').next() == Some(tool);
    let looks_for_tool = |words: &Words| is_search(words) && words.iter().any(is_tool);
    let looks_for_argument =
        |words: &Words| is_search(words) && words.iter().any(|word| word.starts_with('$'));
    for library in libraries {
        if is_followed_by_skip(&library.top, looks_for_tool) {
            return true;
        }
        for (name, body) in &library.functions {
            let is_call = |words: &Words| split_prefixes(words).1.first() == Some(name);
            let is_call_with_tool = |words: &Words| is_call(words) && words.iter().any(|word| word == tool);
            // The function either names the tool, as `need_tmux` does, or is given it, as in `need tmux`.
            if skips_through_function(test, body, &looks_for_tool, &is_call)
                || skips_through_function(test, body, &looks_for_argument, &is_call_with_tool)
            {
                return true;
            }
        }
    }
    false
}

/// Whether the test calls a function that looks for the tool, and then either the test or the function skips.
fn skips_through_function(
    test: &ShellOutline,
    function: &[Words],
    looks_for_tool: &dyn Fn(&Words) -> bool,
    is_call: &dyn Fn(&Words) -> bool,
) -> bool {
    if !function.iter().any(looks_for_tool) {
        return false;
    }
    let function_skips = is_followed_by_skip(function, looks_for_tool);
    test.bodies()
        .any(|caller| is_followed_by_skip(caller, is_call) || (function_skips && caller.iter().any(is_call)))
}

/// Whether the command asks if a program is installed.
fn is_search(words: &[String]) -> bool {
    let is_test_command = words.iter().any(|word| ["[", "[[", "test"].contains(&word.as_str()));
    let tests_executable = is_test_command && words.iter().any(|word| word == "-x");
    tests_executable || is_lookup_on_usual_path(words)
}

/// Whether a skip comes soon after one of the commands that `is_start` picks.
fn is_followed_by_skip(commands: &[Words], is_start: impl Fn(&Words) -> bool) -> bool {
    for (index, words) in commands.iter().enumerate() {
        if is_start(words) && commands[index + 1..].iter().take(SKIP_DISTANCE).any(|later| is_skip(later)) {
            return true;
        }
    }
    false
}

fn is_skip(words: &[String]) -> bool {
    let says_skip = |word: &String| word.to_ascii_lowercase().contains("skip");
    match split_prefixes(words).1 {
        [program, code] if program == "exit" || program == "return" => code == "77",
        [program, rest @ ..] if program == "echo" || program == "printf" => rest.iter().any(says_skip),
        [program, ..] => says_skip(program),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_skips_without_what_its_guards_look_for() {
        let functions = "need() {\n for name; do command -v \"$name\" || { echo \"skip: no $name\"; exit 0; }; done\n}\n\
                         function need_herdr {\n if ! type herdr; then\n exit 77\n fi\n}\n\
                         have() { which \"$1\"; }\nhas_herdr()\n{\n command -v herdr\n}\n";
        for (library, test, expected) in [
            (functions, "need jq herdr", true),
            (functions, "setup() { need_herdr; }", true),
            (functions, "have herdr || skip 'not here'", true),
            (functions, "if ! has_herdr; then echo '1..0 # SKIP'; exit; fi", true),
            ("command -v herdr || exit 77", "true", true),
            ("", "[ -x /opt/bin/herdr ] || exit 77", true),
            (functions, "need jq; echo herdr", false),
            (functions, "have herdr && fail 'the fake is still there'", false),
            ("command -v herdr && backend=herdr", "true", false),
        ] {
            let (library, outline) = (ShellOutline::of(library), ShellOutline::of(test));
            assert_eq!(skips_without("herdr", &outline, &[&library, &outline]), expected, "{test}");
        }
    }
}
