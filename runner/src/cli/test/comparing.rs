//! The flags of `tripline test` that compare the work tree with a base.

use std::ffi::OsString;
use std::path::Path;

use crate::against::trial_run::{self, TrialFlags};
use crate::against::{Comparison, ComparisonRequest, TrialSettings};
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::git;
use crate::base::paths::resolve;
use crate::cli::CommandContext;
use crate::config::Registry;
use crate::engine::RunOptions;
use crate::model::FamilyId;
use crate::project::Project;
use crate::select::{MergeBase, merge_base};

#[derive(clap::Args)]
pub struct CompareArgs {
    /// Run new, changed and failing tests on the merge base too [default: as --base]
    #[arg(long, value_name = "REF", num_args = 0..=1, conflicts_with_all = ["watch", "debug", "fail_fast"])]
    against: Option<Option<String>>,
    /// With --against: undo each hunk of the fix, and name the tests that notice
    #[arg(long, requires = "against")]
    each_hunk: bool,
    /// With --against: run the base's bugs though no layer confines them
    #[arg(long, requires = "against")]
    allow_no_layer: bool,
    /// For the hook, when it only wants to know which tests skip
    #[arg(long, hide = true)]
    without_comparing: bool,
}

impl CompareArgs {
    pub fn is_asked(&self) -> bool {
        self.against.is_some()
    }

    /// The value of `--against`, if it has one.
    pub fn named_base(&self) -> Option<&str> {
        self.against.as_ref()?.as_deref()
    }

    /// Reads the change, unless no comparison is asked for or can be made. In the second case `notes` says why.
    /// `changed_base` is the value of `--base`.
    pub fn begin<'a>(
        &self,
        context: &'a CommandContext,
        registry: &'a Registry,
        changed_base: Option<&str>,
        options: &RunOptions,
        notes: &mut Vec<String>,
    ) -> Result<Option<Comparison<'a>>> {
        if self.against.is_none() || self.without_comparing {
            return Ok(None);
        }
        let named = self.named_base().or(changed_base);
        let base = match (&context.push, named) {
            (Some(push), None) => {
                let Some(commit) = push.remote_commit.clone() else {
                    notes.push("--against has no base, as the remote has none of this history".to_owned());
                    return Ok(None);
                };
                MergeBase { commit, description: "the remote's commit".to_owned() }
            }
            _ => {
                let top = git::work_tree(&registry.root)
                    .map_err(|error| error.help("--against needs a git repository"))?;
                merge_base(&top, named, "--against")?.map_err(Error::setup)?
            }
        };
        let request = ComparisonRequest {
            base,
            each_hunk: self.each_hunk,
            settings: TrialSettings {
                jobs: options.jobs,
                required_layers: options.required_layers,
                allows_no_layer: self.allow_no_layer,
            },
            arguments: arguments_of_test(&context.words),
            own_files: options.own_files.iter().map(|file| resolve(&context.host.cwd.join(file))).collect(),
        };
        Comparison::begin(&context.host, registry, request).map(Some)
    }

    /// Call this before any of the project's code runs.
    pub fn check_layers(&self, project: &mut Project, families: &[FamilyId]) -> Result<()> {
        if self.allow_no_layer || families.is_empty() {
            return Ok(());
        }
        for family in families {
            if project.has_a_layer(*family)? {
                return Ok(());
            }
        }
        let summary = "no test ran, as --against provokes known bugs, and no layer would confine them here";
        Err(Error::new(ErrorClass::Tripped, summary)
            .help("`tripline doctor` says how to get one; --allow-no-layer runs without"))
    }
}

/// The command line without the word `test`. Only `--registry` can come before that.
fn arguments_of_test(words: &[OsString]) -> Vec<OsString> {
    let mut arguments = words.to_vec();
    let start = if words[0] == "--registry" { 2 } else { 0 };
    if let Some(place) = words[start..].iter().position(|word| word == "test") {
        arguments.remove(start + place);
    }
    arguments
}

/// The run that a comparison has started, with the user's own arguments.
pub fn run_trial(context: &CommandContext, args: &super::Args, request_file: &Path) -> Result<u8> {
    let options =
        RunOptions { layers: args.layers(), allow_write: args.allow_write.clone(), ..RunOptions::default() };
    let flags = TrialFlags { family: args.family_flags(), options, build: args.build.clone() };
    trial_run::run(&context.host, request_file, flags)
}
