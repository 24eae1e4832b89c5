//! The kinds of test.

pub mod adapter;
pub mod discover;
pub mod init;

use std::ffi::OsString;

pub use self::adapter::OutputReader;
pub use self::adapter::script::first_words;
pub use self::discover::{BuildOptions, Discovered, presumed_build_directories, survey};
use crate::base::glob;
use crate::config::{Family, Kind, Registry};
use crate::model::{Action, OutputFormat, TestCase};

/// The variables that differ from one start of a test to the next. `attempt` counts from 1.
pub fn attempt_variables(case: &TestCase, slot: usize, attempt: u32) -> Vec<(OsString, OsString)> {
    match &case.action {
        Action::Run(invocation, OutputFormat::Libtest(_)) => {
            adapter::libtest::attempt_variables(&invocation.args, slot, attempt).into()
        }
        _ => Vec::new(),
    }
}

/// A family with every default, for a command that belongs to none.
pub fn command_family(name: &str) -> Family {
    Family::new(name, Kind::Command)
}

/// The words that the registry gives the family's tests, which may name paths.
pub fn configured_words(family: &Family) -> Vec<String> {
    [&family.command[..], &family.args].concat()
}

/// Which line of the registry puts the test in its family.
pub fn membership(registry: &Registry, case: &TestCase) -> String {
    let family = &registry.families[case.family];
    let place = |line| format!("{}:{line}", registry.path.file_name().unwrap_or_default().display());
    let matches = |text: &str| {
        let glob =
            if family.kind.takes_files() { glob::over_walked_paths(text) } else { glob::over_names(text) };
        let subject = case.file.as_deref().filter(|_| family.kind.takes_files()).unwrap_or(case.id.as_ref());
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(subject))
    };
    let unclaimed = if family.remainder { ", and no other family claims it" } else { "" };
    match family.tests.iter().find(|pattern| matches(&pattern.text)) {
        Some(pattern) => format!("`{}` matches it ({}){unclaimed}", pattern.text, place(pattern.line)),
        None if family.kind == Kind::Command => {
            format!("it is the family's command ({})", place(family.line))
        }
        None => format!(
            "it is one of the {} tests that the family selects ({}){unclaimed}",
            family.kind.name(),
            place(family.line)
        ),
    }
}
