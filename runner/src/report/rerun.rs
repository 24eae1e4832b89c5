//! The command lines that run one test again.

use serde::{Deserialize, Serialize};

use super::{TerminalOptions, TestResult};
use crate::base::text::shell_word;
use crate::kinds::as_operand;

/// What stands around a test's id in such a line. The words are quoted for a shell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RerunCommand {
    program: String,
    flags: String,
    runner_flags: String,
    /// The variables whose values `flags` leaves out.
    secret_variables: Vec<String>,
}

impl Default for RerunCommand {
    fn default() -> Self {
        Self {
            program: "tripline".to_owned(),
            flags: String::new(),
            runner_flags: String::new(),
            secret_variables: Vec::new(),
        }
    }
}

impl RerunCommand {
    /// `quote` makes one piece of a command line from words.
    pub fn new(options: &TerminalOptions, quote: impl Fn(&[String]) -> String) -> Self {
        let mut runner_flags = options.runner_flags.clone();
        if !runner_flags.is_empty() {
            runner_flags.insert(0, "--".to_owned());
        }
        Self {
            program: options.command.clone(),
            flags: quote(&options.rerun_flags),
            runner_flags: quote(&runner_flags),
            secret_variables: options.secret_variables.clone(),
        }
    }

    pub fn rerun(&self, test: &TestResult) -> String {
        let line = self.line("test", test);
        if self.secret_variables.is_empty() {
            return line;
        }
        format!("{line}  # export {} first", self.secret_variables.join(" and "))
    }

    pub fn diagnose(&self, test: &TestResult) -> String {
        self.line("diagnose", test)
    }

    fn line(&self, subcommand: &str, test: &TestResult) -> String {
        // A test that was narrowed to some of its cases has an id that no selector matches, so a case stands for it.
        let failed_case = test.cases.iter().find(|case| case.status.is_failure()).or(test.cases.first());
        let id = match failed_case {
            Some(case) if test.id.ends_with(" cases)") => &case.id,
            _ => &test.id,
        };
        let id = as_operand(id.as_ref()).to_string_lossy().into_owned();
        let id = shell_word(&id);
        let mut words = vec![&*self.program, subcommand, &self.flags, &id, &self.runner_flags];
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }
}

/// The words as a shell reads them back.
pub fn quoted(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}

/// The line that a report has for a failed test. The reports of older releases have none, and get a plain one.
pub fn stored_line(test: &TestResult) -> String {
    test.rerun.clone().unwrap_or_else(|| RerunCommand::default().rerun(test))
}
