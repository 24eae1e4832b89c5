//! Tells from a family's command and files whether its tests follow a [lead](super::leads).

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::files::{file_name, script_text, short_text};
use super::leads::LeadUsage;
use super::python;
use crate::base::error::Result;
use crate::base::git;
use crate::config::Registry;
use crate::kinds;
use crate::model::{FamilyId, TestCase};
use crate::select::TestFiles;

const PYTHON_RUNNERS: [&str; 2] = ["pytest", "unittest"];
const NODE_RUNNERS: [&str; 10] =
    ["node", "npm", "npx", "pnpm", "yarn", "bun", "tsx", "jest", "vitest", "mocha"];
const NODE_EXTENSIONS: [&str; 3] = [".js", ".mjs", ".cjs"];
/// A file with one of these is a script even without a `#!` line.
const SCRIPT_EXTENSIONS: [&str; 3] = [".sh", ".bash", ".py"];

pub struct FamilyText {
    /// The family's command and steps, its test files, and the project's scripts that those name. It has no comments.
    text: String,
    runs_python: bool,
    has_node_files: bool,
}

impl FamilyText {
    pub fn read(registry: &Registry, id: FamilyId, chosen: &[TestCase]) -> Result<Self> {
        let family = &registry.families[id];
        let listed =
            git::output(&registry.root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let test_files = TestFiles::new(registry)?;
        let (mut tests, mut others): (Vec<PathBuf>, Vec<PathBuf>) =
            git::entries(&listed).map(PathBuf::from).partition(|file| test_files.owners(file).contains(&id));
        let own_tests = chosen.iter().filter(|test| test.family == id);
        let chosen_files: HashSet<&PathBuf> = own_tests.filter_map(|test| test.file.as_ref()).collect();
        if !chosen_files.is_empty() {
            others.extend(tests.extract_if(.., |file| !chosen_files.contains(file)));
        }

        let mut text = kinds::configured_words(family).join(" ");
        for step in family.setup.iter().chain(&family.teardown) {
            add_code(&mut text, step);
        }
        for file in &tests {
            add_code(&mut text, &short_text(&registry.root.join(file)).unwrap_or_default());
        }
        let is_in_name = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
        let words: HashSet<&str> = text.split(|letter| !is_in_name(letter)).collect();
        let named = others.iter().filter(|file| words.contains(file_name(file)));
        let helpers: Vec<String> = named.filter_map(|file| helper_text(&registry.root.join(file))).collect();
        for helper in helpers {
            add_code(&mut text, &helper);
        }
        Ok(Self {
            text,
            runs_python: kinds::kind_of(family).prefers_virtualenv(),
            has_node_files: tests.iter().any(|file| has_extension(file, &NODE_EXTENSIONS)),
        })
    }

    pub fn uses(&self, usage: &LeadUsage) -> bool {
        match usage {
            LeadUsage::Import { modules, programs } => {
                self.runs_python
                    || python::imports_any(&self.text, modules)
                    || PYTHON_RUNNERS
                        .iter()
                        .any(|runner| self.starts(runner) || self.has(&format!("-m +{runner}")))
                    || programs.iter().any(|program| self.starts(program))
            }
            LeadUsage::ImportInChild { modules, programs } => {
                let imports = |module: &String| {
                    self.has(&format!(
                        r#"(sys\.executable|["']python3?["'])[^)]*\b{}\b"#,
                        regex::escape(module)
                    ))
                };
                modules.iter().any(imports) || programs.iter().any(|program| self.starts(program))
            }
            LeadUsage::Node => self.has_node_files || NODE_RUNNERS.iter().any(|runner| self.starts(runner)),
            LeadUsage::Program(name) => self.starts(name),
            LeadUsage::Variable(name) => {
                let name = regex::escape(name);
                self.has(&format!(r#"[$\{{"'.]{name}\b"#)) && !self.has(&format!(r"\b{name}="))
            }
        }
    }

    /// Whether the name stands where a shell expects a command, or first in a list of arguments.
    fn starts(&self, program: &str) -> bool {
        let word = r"run|exec|env|command|time|nice|nohup|xargs|timeout[ \t]+\S+|if|then|do|else|while|until";
        let assignments = r#"(\w+=("[^"\n]*"|'[^'\n]*'|\S)*[ \t]+)*"#;
        let before = format!(r#"(^|[;&|(`!]|\b({word})[ \t]|[\[(]["'])[ \t]*{assignments}"#);
        self.has(&format!(r#"(?m){before}{}([\s"'`);]|$)"#, regex::escape(program)))
    }

    fn has(&self, pattern: &str) -> bool {
        Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&self.text))
    }
}

fn add_code(text: &mut String, source: &str) {
    for line in source.lines() {
        // A `#!` line counts as a call of its interpreter.
        let interpreter = line.strip_prefix("#!").and_then(|line| line.rsplit(['/', ' ']).next());
        if interpreter.is_some() || !line.trim_start().starts_with('#') {
            text.push('\n');
            text.push_str(interpreter.unwrap_or(line));
        }
    }
}

fn helper_text(file: &Path) -> Option<String> {
    if has_extension(file, &SCRIPT_EXTENSIONS) { short_text(file) } else { script_text(file) }
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|extension| file_name(file).ends_with(extension))
}
