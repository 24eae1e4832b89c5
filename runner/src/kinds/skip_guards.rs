//! For `init`: whether a script skips without a tool by way of a function, or of a file that it reads.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::shell_commands::{commands, is_lookup, split_prefixes};
use super::source_file::sample_of;

/// How many commands after a look-up still belong to it, as in `if ! which a; then echo b; exit 77`.
const REACH: usize = 3;

type Words = Vec<String>;

/// A script's commands, with those of its functions set apart.
#[derive(Default)]
struct ShellOutline {
    top: Vec<Words>,
    functions: Vec<(String, Vec<Words>)>,
}

impl ShellOutline {
    fn of(source: &str) -> Self {
        let (mut outline, mut depth) = (Self::default(), None);
        for words in commands(source).into_iter().filter(|words| !words.is_empty()) {
            let name = match &words[..] {
                [first, name, ..] if first == "function" => Some(name),
                [name, second, ..] if second == "()" => Some(name),
                _ => None,
            };
            if let (None, Some(name)) = (depth, name) {
                outline.functions.push((name.clone(), Vec::new()));
                depth = Some(0);
            }
            let count = |brace| words.iter().filter(|word| *word == brace).count();
            let (opened, closed) = (count("{"), count("}"));
            match (depth, outline.functions.last_mut()) {
                (Some(open), Some((_, body))) => {
                    depth =
                        Some((open + opened).saturating_sub(closed)).filter(|open| *open > 0 || closed == 0);
                    body.push(words);
                }
                _ => outline.top.push(words),
            }
        }
        outline
    }

    fn bodies(&self) -> impl Iterator<Item = &Vec<Words>> {
        self.functions.iter().map(|(_, body)| body).chain([&self.top])
    }

    /// The names of the files that it reads.
    fn sourced(&self) -> impl Iterator<Item = &str> {
        self.bodies().flatten().filter_map(|words| match split_prefixes(words).1 {
            [program, file, ..] if [".", "source", "load"].contains(&&**program) => file.rsplit('/').next(),
            _ => None,
        })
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

    /// A path is mostly written with variables, so the nearest file of that name is taken. `load` adds `.bash`.
    fn find(&self, from: &Path, name: &str) -> Option<PathBuf> {
        let with_extension = format!("{name}.bash");
        let named = self.files.iter().filter(|file| file.ends_with(name) || file.ends_with(&with_extension));
        named.max_by_key(|file| file.iter().zip(from).take_while(|(a, b)| a == b).count()).cloned()
    }
}

fn skips_without(tool: &str, test: &ShellOutline, libraries: &[&ShellOutline]) -> bool {
    let is_tool = |word: &String| word.rsplit('/').next() == Some(tool);
    let looks_for_tool = |words: &Words| is_search(words) && words.iter().any(is_tool);
    let looks_for_argument =
        |words: &Words| is_search(words) && words.iter().any(|word| word.starts_with('$'));
    let mut functions = libraries.iter().flat_map(|library| &library.functions);
    libraries.iter().any(|library| is_followed_by_skip(&library.top, looks_for_tool))
        || functions.any(|(name, body)| {
            let calls = |words: &Words| split_prefixes(words).1.first() == Some(name);
            let is_guard = |looks: &dyn Fn(&Words) -> bool, calls: &dyn Fn(&Words) -> bool| {
                body.iter().any(looks)
                    && test.bodies().any(|caller| {
                        is_followed_by_skip(caller, calls)
                            || (caller.iter().any(calls) && is_followed_by_skip(body, looks))
                    })
            };
            is_guard(&looks_for_tool, &calls)
                || is_guard(&looks_for_argument, &|words| calls(words) && words.iter().any(|it| it == tool))
        })
}

fn is_search(words: &[String]) -> bool {
    let tests_a_program = ["[", "[[", "test"].iter().any(|test| words.iter().any(|word| word == test))
        && words.iter().any(|word| word == "-x");
    // On a PATH of its own, it asks what the code under test will find.
    tests_a_program || (is_lookup(words) && !words[0].starts_with("PATH="))
}

fn is_followed_by_skip(commands: &[Words], is_meant: impl Fn(&Words) -> bool) -> bool {
    let mut places = commands.iter().enumerate().filter(|(_, words)| is_meant(words));
    places.any(|(at, _)| commands[at + 1..].iter().take(REACH).any(|words| is_skip(words)))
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
