//! The steps that the project's own command takes, and which programs are runners and linters.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::file_runs::FileRun;
use super::shell::ShellState;
use super::values::{self, ROOT, UNKNOWN, in_project, is_known};
use crate::base::text::{one_line, shortened};
use crate::policy::environment::secret_parts;

#[rustfmt::skip]
const LINTERS: &[&str] = &[
    "shellcheck", "shfmt", "checkbashisms", "flake8", "ruff", "black", "isort", "mypy", "pylint", "pyright",
    "pycodestyle", "pyflakes", "codespell", "pre-commit", "gofmt", "golint", "golangci-lint", "staticcheck", "eslint",
    "prettier", "markdownlint", "yamllint", "sphinx-build",
];
/// Each of these starts a program in the project's virtualenv with `run`.
const PYTHON_MANAGERS: [&str; 6] = ["uv", "poetry", "pipenv", "pdm", "hatch", "rye"];

/// The runners that find their tests by themselves, each of which has a kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestRunner {
    Cargo,
    Go,
    Pytest,
    Node,
}

#[derive(Debug, Clone, PartialEq)]
pub enum StepKind {
    Runner(TestRunner),
    /// It runs test files that can also run one by one.
    Files(FileRun),
    /// It runs tests that cannot be told apart.
    Suite,
    /// It checks the sources, tidies up, or fetches what is already there. No family takes it over.
    Chore,
    Other,
}

#[derive(Debug, Clone)]
pub struct TestStep {
    pub kind: StepKind,
    pub words: Vec<String>,
    /// Relative to the project.
    pub folder: PathBuf,
    /// The variables that the project's files export to it.
    pub variables: BTreeMap<String, String>,
    /// Whether those three are all there is to it. They are not if its output goes into a pipe, for example.
    pub is_certain: bool,
    /// Whether the value of one of its variables was hidden.
    pub has_secret: bool,
}

impl TestStep {
    pub(super) fn new(kind: StepKind, words: &[String], shell: &ShellState) -> Self {
        let ShellState { folder, mut variables, .. } = shell.for_child();
        variables.retain(|name, value| *value != values::inherited(name));
        Self { kind, words: words.to_vec(), folder, variables, is_certain: true, has_secret: false }
    }

    pub(super) fn unclear(kind: StepKind, code: &str) -> Self {
        let words = Vec::from_iter(code.split_whitespace().map(str::to_owned));
        Self { is_certain: false, ..Self::new(kind, &words, &ShellState::default()) }
    }

    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| name_of(word))
    }

    pub fn runs_tests(&self) -> bool {
        !matches!(self.kind, StepKind::Chore | StepKind::Other)
    }

    /// For a call of a runner: the words after those that start it.
    pub fn arguments(&self) -> &[String] {
        runner_in(&self.words).map_or(&[], |(_, length)| &self.words[length..])
    }

    /// Makes whatever looks like a secret unknown, so that it is neither written nor shown.
    pub(super) fn hide_secrets(&mut self, root: &Path) {
        let hide = |name: &str, value: &mut String| {
            // A path in the project, or the name of the caller's variable, only says where a secret is.
            let path = in_project(&self.folder, value.trim_end_matches("/..."));
            if path.is_some_and(|path| root.join(path).exists()) {
                return false;
            }
            let is_reference = value.starts_with(ROOT) || value.starts_with(char::is_control);
            let parts = secret_parts(if is_reference { "" } else { name }, value);
            for part in &parts {
                *value = value.replace(part, UNKNOWN);
            }
            !parts.is_empty()
        };
        for (name, value) in &mut self.variables {
            // Any long text has a word that looks random. It is hidden too, but is no key that the tests would miss.
            let is_text = value.contains('\n');
            self.has_secret |= hide(name, value) && !is_text;
        }
        let mut option = String::new();
        for word in self.words.iter_mut().skip(1) {
            hide(if word.starts_with('-') { "" } else { &option }, word);
            option =
                word.strip_prefix("--").filter(|name| !name.contains('=')).unwrap_or_default().to_owned();
        }
    }

    /// As [`values::variables_line`], for tests that each start in their package. No path in the project can be spelled
    /// for those.
    pub fn variables_for_packages(&self, is_wanted: fn(&str) -> bool) -> (Option<String>, Vec<String>) {
        let (paths, plain): (BTreeMap<_, _>, _) =
            self.variables.clone().into_iter().partition(|(_, value)| value.contains(ROOT));
        let (line, mut lost) = values::variables_line(&plain, &self.folder, is_wanted);
        lost.extend(paths.into_keys());
        (line, lost)
    }

    pub fn shown(&self) -> String {
        shortened(&one_line(&values::shown(&self.words.join(" "))), 60).into_owned()
    }
}

fn name_of(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Where the tool's own name stands, after words such as `uv run` or `python -m`.
fn start_of_tool(words: &[String], is_tool: impl Fn(&str) -> bool) -> Option<usize> {
    let first = name_of(words.first()?);
    if is_tool(first) {
        return Some(0);
    }
    if PYTHON_MANAGERS.contains(&first) && words.get(1)? == "run" {
        return (2..words.len()).find(|at| is_tool(&words[*at]) && words[at - 1] != "--with");
    }
    // Which Python it is does not matter here, so an unknown program will do.
    if first.starts_with("python") || first == "coverage" || !is_known(first) {
        return (2..words.len()).find(|at| is_tool(&words[*at]) && words[at - 1] == "-m");
    }
    None
}

/// The runner that the words start, and how many of them it takes to start it.
pub fn runner_in(words: &[String]) -> Option<(TestRunner, usize)> {
    if let Some(at) =
        start_of_tool(words, |name| ["pytest", "py.test", "tox", "nox", "unittest"].contains(&name))
    {
        return Some((TestRunner::Pytest, at + 1));
    }
    let names = Vec::from_iter(words.iter().take(3).map(|word| name_of(word)));
    match names[..] {
        ["cargo", "test", ..] => Some((TestRunner::Cargo, 2)),
        ["cargo", "nextest", "run"] => Some((TestRunner::Cargo, 3)),
        ["cargo", toolchain, "test"] if toolchain.starts_with('+') => Some((TestRunner::Cargo, 3)),
        ["go", "test", ..] => Some((TestRunner::Go, 2)),
        ["vitest" | "jest" | "mocha", ..] | ["node", "--test", ..] => Some((TestRunner::Node, 1)),
        _ => None,
    }
}

pub fn is_linter(words: &[String]) -> bool {
    let names = Vec::from_iter(words.iter().take(2).map(|word| name_of(word)));
    matches!(
        names[..],
        ["cargo", "fmt" | "clippy" | "doc" | "check"] | ["go", "vet" | "fmt"] | ["sh" | "bash", "-n"]
    ) || start_of_tool(words, |name| LINTERS.contains(&name)).is_some()
}
