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
            if is_node(word) {
                let operand = at + 1 + length_of_nodes_options(&words[at + 1..]);
                if words[at..operand].contains(&"--test") {
                    return Some((Self::Node, at));
                }
                // The words after a script are that script's own.
                return Some((Self::named(words.get(operand)?)?, operand));
            }
            if let Some(runner) = Self::named(word) {
                return Some((runner, at));
            }
        }
        None
    }

    fn named(word: &str) -> Option<Self> {
        match installed_program(word)? {
            "vitest" => Some(Self::Vitest),
            "jest" => Some(Self::Jest),
            "mocha" | "_mocha" => Some(Self::Mocha),
            _ => None,
        }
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

/// The name of the program, unless the word is the path of one of the project's own.
pub fn installed_program(word: &str) -> Option<&str> {
    if word.contains("node_modules/") {
        Path::new(word).file_stem()?.to_str()
    } else if word.contains('/') {
        None
    } else {
        Some(word)
    }
}

/// How many of the words after `node` are surely its options. The value of one that is not known here ends them.
fn length_of_nodes_options(words: &[&str]) -> usize {
    #[rustfmt::skip]
    const TAKE_A_VALUE: &[&str] = &[
        "-r", "--require", "--import", "--loader", "--experimental-loader", "--env-file", "--env-file-if-exists", "-C",
        "--conditions", "--tsconfig", "--test-reporter", "--test-reporter-destination",
    ];
    let is_operand =
        |at: &usize| !words[*at].starts_with('-') && (*at == 0 || !TAKE_A_VALUE.contains(&words[*at - 1]));
    (0..words.len()).find(is_operand).unwrap_or(words.len())
}

/// Whether this option does not work for some of the files, or is one that tripline needs for itself.
pub fn needs_the_whole_run(word: &str) -> bool {
    #[rustfmt::skip]
    const OPTIONS: &[&str] = &[
        "--shard", "--test-shard", "--filter", "--outputFile", "--experimental-config-file",
        "--experimental-default-config-file",
    ];
    OPTIONS.iter().any(|option| word.starts_with(option))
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
            || NodeRunner::named(&word.text).is_some()
    };
    words.iter().position(starts_tests).unwrap_or(0)
}
