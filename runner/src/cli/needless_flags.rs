//! Refuses the flags that would have no effect where they stand.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Args, Command, CommandFactory, Id};

use super::Cli;
use super::runner_args::spelled_for_parser;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::config::Registry;
use crate::kinds::{BuildOptions, kind_of};
use crate::model::FamilyId;
use crate::project::remark;

/// The ids of the arguments that `A` has.
pub fn ids_of<A: Args>() -> Vec<Id> {
    A::augment_args(Command::new("")).get_arguments().map(|argument| argument.get_id().clone()).collect()
}

/// The first argument on the command line whose id is not among `accepted`, as the help spells it.
pub fn first_other_argument(words: &[OsString], accepted: &[Id]) -> Option<String> {
    let parser = Cli::command();
    let line = [&["tripline".into()], words].concat();
    let matches = parser.clone().try_get_matches_from(spelled_for_parser(line)).ok()?;
    let (command, matches) = matches.subcommand()?;
    let other = parser.find_subcommand(command)?.get_arguments().find(|argument| {
        let id = argument.get_id();
        matches.value_source(id.as_str()) == Some(ValueSource::CommandLine) && !accepted.contains(id)
    })?;
    Some(match (other.get_long(), other.get_short()) {
        _ if other.get_id() == "flags" => "a flag after `--`".to_owned(),
        (Some(long), _) => format!("--{long}"),
        (None, Some(short)) => format!("-{short}"),
        (None, None) => "a test's path or name".to_owned(),
    })
}

/// Refuses a flag for the build that none of the `allowed` families reads.
///
/// If only none of the `selected` does, that gets a note: the hook, a CI matrix and a rerun line each give the same
/// flags to whichever tests they run.
pub fn check_build_flags(
    registry: &Registry,
    build: &BuildOptions,
    allowed: &[FamilyId],
    selected: &[FamilyId],
) -> Result<()> {
    for flag in build.given() {
        let reads_it = |id: &FamilyId| kind_of(&registry.families[*id]).reads_build_flag(flag);
        let kinds = if flag == "--package" { "Cargo or Go" } else { "Cargo" };
        if !allowed.iter().any(reads_it) {
            return Err(Error::usage(format!(
                "{flag} would have no effect, as no {kinds} family is selected"
            ))
            .help(format!("leave it out; a flag for the tests' runner goes after `--`, as in `-- {flag}`")));
        }
        if !selected.is_empty() && !selected.iter().any(reads_it) {
            remark(format_args!("note: {flag} is for {kinds} tests, and none is selected"));
        }
    }
    Ok(())
}

/// Refuses a word after `--` whose job only tripline can do.
pub fn check_runner_flags(registry: &Registry, families: &[FamilyId], words: &[String]) -> Result<()> {
    for id in families {
        let family = &registry.families[*id];
        let kind = kind_of(family);
        for word in words {
            if let Some(spelling) = kind.replacement_for_flag(family, word) {
                let why = "tripline chooses and starts the tests itself";
                return Err(Error::usage(format!("`{word}` after `--` would have no effect, as {why}"))
                    .help(format!("use `{spelling}`, before any `--`")));
            }
        }
        for pair in words.windows(2) {
            if !pair[1].starts_with('-') && kind.takes_for_tests(&pair[0], &pair[1]) {
                return Err(Error::usage(format!("`{}` selects no test after the runner's flags", pair[1]))
                    .help("put a test's path or name before `--`"));
            }
        }
    }
    Ok(())
}

/// A line for each such word in a family's `args`. These are not refused, since a stored registry must still load.
pub fn warnings_on_args(registry: &Registry) -> Vec<String> {
    let mut warnings = Vec::new();
    for family in &registry.families {
        for word in &family.args {
            if let Some(spelling) = kind_of(family).replacement_for_flag(family, word) {
                let at = registry.at(family.line);
                let word = one_line(word);
                warnings.push(format!(
                    "{at}: `{word}` in `args` cannot do its job under tripline; use `{spelling}`"
                ));
            }
        }
    }
    warnings
}
