//! The flags of `tripline test` that run no test.

use super::print;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;
use crate::engine::RunOptions;
use crate::kinds::{BuildOptions, Discovered, OwnershipCheck};
use crate::model::FamilyId;
use crate::project::{Project, remark};
use crate::select::timings::Timings;
use crate::select::{self, Selection};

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
    /// Print --list-lanes as a CI matrix: json or github
    #[arg(long, requires = "list_lanes", hide_possible_values = true)]
    format: Option<LanesFormat>,
    /// Check that each test has one family, and each family one lane
    #[arg(long)]
    check_coverage: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LanesFormat {
    Text,
    Json,
    Github,
}

impl Args {
    pub fn is_asked(&self) -> bool {
        self.list || self.list_families || self.list_lanes || self.check_coverage
    }
}

/// Prints what the flags ask for. Tests are built and listed only if the answer depends on them.
pub fn run(
    host: &Host,
    registry: &Registry,
    args: &Args,
    selection: &Selection,
    build: &BuildOptions,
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
            None | Some(LanesFormat::Text) => return print(lines(select::lane_names(registry).iter())),
            Some(LanesFormat::Json) => select::matrix_json,
            Some(LanesFormat::Github) => select::matrix_github,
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
    let build = BuildOptions { focus: selection.focus(registry), ..build.clone() };
    let found = discover(&selection.families(), &build)?;
    let mut plan = selection.plan(registry, found.cases, &timings)?;
    for notice in &plan.notices {
        remark(notice);
    }
    plan.tests.sort_by(|a, b| a.id.cmp(&b.id));
    print(lines(plan.tests.iter().map(|case| &case.id)))
}

fn lines(names: impl Iterator<Item = impl std::fmt::Display>) -> String {
    names.map(|name| format!("{name}\n")).collect()
}
