//! Finds the runner in a command. What the runner's options mean is left to the runner.

use std::path::Path;

use super::shell_line::ShellWord;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum NodeRunner {
    Node,
    Vitest,
    Jest,
    Mocha,
}

/// A command, as in `c8 --100 node --expose-gc node_modules/.bin/jest -i`.
#[derive(Debug, Clone)]
pub struct RunnerLine {
    pub runner: NodeRunner,
    /// `c8 --100`. It is empty if the command starts with neither c8 nor nyc.
    pub coverage_tool: Vec<ShellWord>,
    /// `node --expose-gc node_modules/.bin/jest`. The last word is the runner.
    pub program: Vec<ShellWord>,
    /// `-i`.
    pub arguments: Vec<ShellWord>,
}

impl NodeRunner {
    /// The runner that these words start, and which of them names it.
    pub fn among(words: &[&str]) -> Option<(Self, usize)> {
        for (at, word) in words.iter().enumerate() {
            if is_node(word) && words[at..].contains(&"--test") {
                return Some((Self::Node, at));
            }
            let is_installed = !word.contains(['/', '.']) || word.contains("node_modules/");
            match Path::new(word).file_stem().and_then(|name| name.to_str()) {
                Some("vitest") if is_installed => return Some((Self::Vitest, at)),
                Some("jest") if is_installed => return Some((Self::Jest, at)),
                Some("mocha" | "_mocha") if is_installed => return Some((Self::Mocha, at)),
                _ => {}
            }
        }
        None
    }
}

impl RunnerLine {
    pub fn of(words: &[ShellWord]) -> Option<Self> {
        let (coverage_tool, words) = words.split_at(length_of_coverage_tool(words));
        let (runner, at) = NodeRunner::among(&Vec::from_iter(words.iter().map(|word| &*word.text)))?;
        let (program, arguments) = words.split_at(at + 1);
        Some(Self {
            runner,
            coverage_tool: coverage_tool.into(),
            program: program.into(),
            arguments: arguments.into(),
        })
    }
}

pub fn is_node(word: &str) -> bool {
    Path::new(word).ends_with("node") || Path::new(word).ends_with("tsx")
}

/// How many words at the start are c8 or nyc and its options. They end at the first program that may start tests.
pub fn length_of_coverage_tool(words: &[ShellWord]) -> usize {
    let Some(first) = words.first() else { return 0 };
    if !["c8", "nyc"].iter().any(|tool| Path::new(&first.text).ends_with(tool)) {
        return 0;
    }
    let starts_tests = |word: &ShellWord| {
        ["npm", "npx", "pnpm", "yarn", "cross-env", "env"].contains(&&*word.text)
            || is_node(&word.text)
            || NodeRunner::among(&[&word.text]).is_some()
    };
    words.iter().position(starts_tests).unwrap_or(0)
}
