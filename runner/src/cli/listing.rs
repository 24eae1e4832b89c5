//! The flags of `tripline test` that run no test.

use std::ffi::OsString;

use clap::Id;
use serde::Serialize;
use serde_json::json;

use super::runner_args::RunnerArgs;
use super::select::SelectArgs;
use super::{needless_flags, print};
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::config::Registry;
use crate::engine::RunOptions;
use crate::kinds::{BuildOptions, Discovered, OwnershipCheck, SourceOutlines, TargetFlags};
use crate::model::{FamilyId, TestCase};
use crate::project::{Project, remark};
use crate::select::timings::Timings;
use crate::select::{self, Selection};

/// The version of `--list --format json`.
const VERSION: u32 = 1;

/// The ids of the flags that say how the commands run which list tests.
const FLAGS_OF_JOBS: [&str; 4] = ["jobs", "allow_write", "require_layers", "without_layers"];

#[derive(clap::Args)]
#[group(id = "listing")]
pub struct Args {
    /// Print the selected tests' ids
    #[arg(long, conflicts_with_all = ["list_families", "list_lanes", "check_coverage"])]
    list: bool,
    /// Print the families' names
    #[arg(long, conflicts_with_all = ["list_lanes", "check_coverage"])]
    list_families: bool,
    /// Print the lanes' names, a sharded lane as its shards
    #[arg(long, conflicts_with = "check_coverage")]
    list_lanes: bool,
    /// Print --list as json, or --list-lanes as json or github
    #[arg(long, hide_possible_values = true)]
    format: Option<ListFormat>,
    /// Check that each test has one family, and each family one lane
    #[arg(long)]
    check_coverage: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ListFormat {
    Text,
    Json,
    Github,
}

impl Args {
    pub fn is_asked(&self) -> bool {
        self.list || self.list_families || self.list_lanes || self.check_coverage
    }

    pub fn check_format(&self) -> Result<()> {
        let (summary, help) = match self.format {
            Some(_) if !self.is_asked() => {
                ("--format is only for listings", "`--json FILE` writes a run's report")
            }
            Some(ListFormat::Github) if !self.list_lanes => {
                ("--format github is only for --list-lanes", "`--list --format json` prints the tests")
            }
            Some(ListFormat::Json) if !self.list_lanes && !self.list => {
                ("--format json is only for --list and --list-lanes", "both name the families too")
            }
            _ => return Ok(()),
        };
        Err(Error::usage(summary).help(help))
    }

    /// Refuses each flag of the command line that the listing does not use. A new flag is refused until it is added
    /// here.
    pub fn check_other_flags(&self, words: &[OsString]) -> Result<()> {
        let mut accepted = needless_flags::ids_of::<Self>();
        accepted.push("all".into());
        let is_matrix = self.list_lanes && self.format.is_some_and(|format| format != ListFormat::Text);
        if self.list || self.check_coverage || is_matrix {
            accepted.extend(FLAGS_OF_JOBS.map(Id::from));
            accepted.extend(needless_flags::ids_of::<RunnerArgs>());
            accepted.extend(needless_flags::ids_of::<BuildOptions>());
        }
        let (listing, why) = if self.list {
            accepted.extend(needless_flags::ids_of::<SelectArgs>());
            ("--list", "runs no test")
        } else {
            let targets = needless_flags::ids_of::<TargetFlags>();
            accepted.retain(|id| !targets.contains(id));
            let listing = match (self.list_families, self.list_lanes) {
                (true, _) => "--list-families",
                (_, true) => "--list-lanes",
                _ => "--check-coverage",
            };
            (listing, "is about the whole registry, and runs no test")
        };
        let Some(other) = needless_flags::first_other_argument(words, &accepted) else { return Ok(()) };
        let help = match other.as_str() {
            "--json" => "`--list` and `--list-lanes` print JSON under `--format json`",
            _ => "leave one of the two out",
        };
        Err(Error::usage(format!("{other} would have no effect, as {listing} {why}")).help(help))
    }
}

/// Prints what the flags ask for. Tests are built and listed only if the answer depends on them.
pub fn run(
    host: &Host,
    registry: &Registry,
    args: &Args,
    selection: &Selection,
    build: &BuildOptions,
    runner_flags: &[String],
    options: &RunOptions,
) -> Result<u8> {
    let discover = |families: &[FamilyId], build: &BuildOptions| -> Result<Discovered> {
        let mut project = Project::new(host, registry, options.clone());
        let found = project.discover(families, build);
        project.close(found)
    };
    let all_families: Vec<FamilyId> = (0..registry.families.len()).collect();
    if args.list_families {
        return print(lines(registry.families.iter().map(|family| &family.name)));
    }
    if args.list_lanes {
        let render_matrix = match args.format {
            None | Some(ListFormat::Text) => return print(lines(select::lane_names(registry).iter())),
            Some(ListFormat::Json) => select::matrix_json,
            Some(ListFormat::Github) => select::matrix_github,
        };
        let found = discover(&all_families, build)?;
        return print(render_matrix(registry, &found.cases, &Timings::load(registry)?)?);
    }
    let timings = Timings::load(registry)?;
    if args.check_coverage {
        let found = discover(
            &all_families,
            &BuildOptions { ownership_check: OwnershipCheck::Thorough, ..build.clone() },
        )?;
        return print(select::check_ownership(registry, &found, &timings)?);
    }
    let is_json = args.format == Some(ListFormat::Json);
    let needs_lines = is_json || selection.needs_lines();
    let build = BuildOptions { focus: selection.focus(registry), needs_lines, ..build.clone() };
    let mut found = discover(&selection.families(), &build)?;
    selection.refuse_left_out(registry, &mut found)?;
    let mut plan = selection.plan(registry, found.cases, &timings)?;
    needless_flags::check_runner_flags(registry, &plan.families_to_run(), runner_flags)?;
    for notice in &plan.notices {
        remark(notice);
    }
    plan.tests.sort_by(|a, b| a.id.cmp(&b.id));
    print(if is_json {
        tests_as_json(registry, &plan.tests)
    } else {
        lines(plan.tests.iter().map(|case| &case.id))
    })
}

/// One test of `--list --format json`. Users' programs read these fields by name.
#[derive(Serialize)]
struct TestEntry<'a> {
    id: &'a str,
    family: &'a str,
    /// Relative to the registry.
    file: Option<String>,
    line: Option<u32>,
}

fn tests_as_json(registry: &Registry, tests: &[TestCase]) -> String {
    let mut sources = SourceOutlines::new(&registry.root);
    let mut entries = Vec::new();
    for test in tests {
        let mut entry =
            TestEntry { id: &test.id, family: &registry.families[test.family].name, file: None, line: None };
        if let Some(place) = sources.place_of_test(registry, test)
            && let Some(file) = place.file.to_str()
        {
            entry.file = Some(file.to_owned());
            entry.line = place.lines.map(|lines| lines.line);
        }
        entries.push(entry);
    }
    format!("{:#}\n", json!({ "version": VERSION, "tests": entries }))
}

fn lines(names: impl Iterator<Item = impl std::fmt::Display>) -> String {
    names.map(|name| format!("{name}\n")).collect()
}
