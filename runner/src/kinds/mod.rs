//! The kinds of test: Cargo, Go, pytest, bats, scripts, Node and commands.
//!
//! Each kind has a folder that implements [`Kind`], and is listed in `KINDS`. The rest of tripline asks a kind
//! through that trait, and never by its name. Start with `kind.rs`. The files beside it are shared by the kinds:
//!
//! - Finding tests: `survey` drives the search, `files` gives files to families, and `ownership` decides which
//!   family gets a test. `strays` finds the test files that no family takes, and `remedies` says how to take them.
//! - Starting a test: `working_folder` reads a family's `cwd`.
//! - Editors: `places` says where a test is written, and `tokens` helps the kinds to find that.
//! - Judging a test: `reader` feeds a test's output to its kind's reader, such as the one in `tap`.
//! - `--changed`: `affected` and `mentions` say which tests a changed file can affect.
//! - `tripline enter`: `typed` reads a command, and `entry_points` finds the files that need lines.
//! - `tripline init`: `own_command` reads how the project runs its tests, `init` and `init_files` draft a registry,
//!   and `tool_use` guesses which tests need a lab.
//!
//! A kind only describes how to start a test. The engine and its workers start it.

mod affected;
mod bats;
mod cargo;
mod command;
mod entry_points;
mod file_tests;
mod files;
mod glob_choice;
mod go;
pub mod init;
mod init_files;
mod invocation;
mod kind;
mod listing;
mod mentions;
mod node;
mod options;
mod own_command;
mod ownership;
mod places;
mod pytest;
mod python_use;
mod reader;
mod remedies;
mod results;
mod script;
mod shell_commands;
mod skip_guards;
mod source_file;
mod strays;
mod summing;
mod survey;
mod tap;
mod tap_checks;
mod tap_ids;
#[cfg(test)]
mod tests;
mod tokens;
mod tool_use;
mod typed;
mod unfinished;
mod working_folder;

use std::ffi::OsString;
use std::path::PathBuf;

pub use self::affected::{AffectedTests, DependencyGraphs, families_built_from, is_source};
pub use self::cargo::{CARGO_SETTINGS, ENTRY_TABLE};
pub use self::command::command_family;
pub use self::entry_points::{EntryPlan, EntryPoint, entry_plan};
pub use self::file_tests::parse_file_test_id;
pub use self::invocation::{as_operand, runner_with_plugin};
pub use self::kind::{Kind, SharingSetting, TestSource};
pub use self::mentions::tests_mentioning;
pub use self::options::{BuildOptions, OwnershipCheck, TargetFlags};
pub use self::ownership::{UntakenTest, membership};
pub use self::places::{SourceOutlines, TestPlace};
pub use self::pytest::short_switches;
pub use self::reader::{OutputReader, RESULTS_FILE};
pub use self::remedies::ownership_faults;
pub use self::results::PLACEHOLDER as RESULTS_PLACEHOLDER;
#[cfg(feature = "harness")]
pub use self::script::scripts;
pub use self::script::{ScriptLanguage, first_words};
pub use self::source_file::sample_of;
pub use self::summing::{CoverageParts, CoverageReportCommand, coverage_report_commands};
pub use self::survey::{Discovered, presumed_build_directories, survey};
pub use self::typed::{TypedRun, read_typed};
pub use self::working_folder::working_folder;
use crate::base::error::Result;
use crate::config::{Family, KindSyntax, Registry};
use crate::model::{Action, OutputFormat, TestCase};

/// Every kind, in the order in which they list their tests and `init` drafts their families.
static KINDS: &[&dyn Kind] = &[
    &cargo::CargoKind,
    &go::GoKind,
    &pytest::PytestKind,
    &bats::BatsKind,
    &script::ScriptKind,
    &node::NodeKind,
    // Stays last, since `init` offers a command only after all other families.
    &command::CommandKind,
];

/// What loading a registry needs to know of every kind. Scripts come first, which makes them the default.
pub fn syntaxes() -> Vec<&'static KindSyntax> {
    let mut syntaxes: Vec<_> = KINDS.iter().map(|kind| kind.syntax()).collect();
    syntaxes.sort_by_key(|syntax| *syntax != script::ScriptKind.syntax());
    syntaxes
}

pub fn kind_of(family: &Family) -> &'static dyn Kind {
    kind_named(family.kind.name)
}

fn kind_named(name: &str) -> &'static dyn Kind {
    *KINDS.iter().find(|kind| kind.syntax().name == name).expect("only a registered kind gives out its name")
}

/// The sorted files of each family, relative to the registry.
pub fn files_by_family(registry: &Registry) -> Result<Vec<Vec<PathBuf>>> {
    Ok(files::find(registry)?.by_family)
}

/// The variables that differ from one start of a test to the next. `attempt` counts from 1.
pub fn attempt_variables(case: &TestCase, slot: usize, attempt: u32) -> Vec<(OsString, OsString)> {
    match &case.action {
        Action::Run(invocation, OutputFormat::OfKind { kind, dialect }) => {
            kind_named(kind).attempt_variables(invocation, dialect, slot, attempt)
        }
        _ => Vec::new(),
    }
}

/// What the kinds call the build folders that this project may have outside its own.
pub fn build_folder_names(registry: &Registry) -> Vec<&'static str> {
    KINDS.iter().filter_map(|kind| kind.build_folder_name(registry)).collect()
}

/// The family's `command` and `args`, as the registry gives them. Any of these words may name a path.
pub fn configured_words(family: &Family) -> Vec<String> {
    [kind_of(family).configured_command(family), &family.args].concat()
}
