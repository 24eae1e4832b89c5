//! `tripline prove`: whether a family may have `parallel = true`.

mod shared;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use self::shared::SharedResources;
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::base::text::{counted, listed, one_line};
use crate::cli::{Invoked, print, remark};
use crate::config::FamilyFlags;
use crate::engine::{RunOptions, RunOutcome};
use crate::kinds::BuildOptions;
use crate::model::{Action, Layer, Resource, Status, TestNote};
use crate::project::Project;
use crate::project::run_steps::RunSteps;
use crate::report::Wording;

const MOST_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The family to try
    #[arg(long, value_name = "F")]
    family: String,
    /// How often its tests run side by side
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// How many run at once then [default: two a processor]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    jobs: Option<u16>,
    /// Decides the shuffled orders
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    build: BuildOptions,
}

/// What the rounds have shown so far.
#[derive(Default)]
struct RoundResults {
    /// Each test's status when it ran alone.
    alone: BTreeMap<String, Status>,
    objections: BTreeSet<String>,
    shared: SharedResources,
    touched: BTreeSet<Resource>,
    /// Why the observer's account is not whole.
    gap: Option<String>,
    has_tripped: bool,
}

pub fn run(invoked: &Invoked, args: Args) -> Result<u8> {
    let host = &invoked.host;
    let flags = FamilyFlags { force_parallel: true, retries: Some(0), ..FamilyFlags::default() };
    let registry = invoked.load_registry()?.with_flags(&flags);
    let id = registry.family_named(&args.family)?;
    let mut steps = RunSteps::new(host, &registry);
    let (mut cases, options) = Project::consult(host, &registry, |project| {
        let cases = project
            .choose_to_run(&[id], &[], &args.build, &mut steps, |found| Ok((found.cases, vec![id])))?;
        match project.skip_reason(id) {
            Some(why) => Err(Error::new(
                ErrorClass::Failed,
                format!("nothing is proven, as the family is skipped here: {why}"),
            )),
            None => Ok((cases, project.engine.options().clone())),
        }
    })?;
    cases.retain(|case| !matches!(case.action, Action::Ignore(_)));
    if cases.is_empty() {
        return Err(Error::new(ErrorClass::NoTests, format!("family `{}` has no tests", args.family)));
    }

    let options = RunOptions { record_touches: true, ..options };
    let wording = Wording::new(host, &registry);
    let at_once = args.jobs.map_or(options.jobs * 2, usize::from).min(cases.len());
    let (mut results, mut random) = (RoundResults::default(), fastrand::Rng::with_seed(args.seed));
    for round in 0..=args.rounds.get() {
        let jobs = if round == 0 { 1 } else { at_once };
        remark(format_args!("Running {}, {jobs} at a time", counted(cases.len(), "test", "tests")));
        random.shuffle(&mut cases);
        let outcome =
            Project::new(host, &registry, RunOptions { jobs, ..options.clone() }).run_to_end(&cases)?;
        results.weigh(&outcome, &wording, round);
        if round == 0 && !results.objections.is_empty() {
            break;
        }
    }
    results.conclude(&args, &wording, at_once).map(|code| steps.finish_with(code))
}

impl RoundResults {
    fn weigh(&mut self, outcome: &RunOutcome, wording: &Wording, round: usize) {
        for (resource, users) in shared::shared(&outcome.tests) {
            self.shared.entry(resource).or_default().extend(users);
        }
        if round == 0 {
            self.touched.extend(
                outcome.tests.iter().flat_map(|test| &test.touches).map(|(resource, _)| resource.clone()),
            );
        }
        for note in outcome.tests.iter().flat_map(|test| &test.notes) {
            if let TestNote::BlindSpot(spot) = note {
                self.gap.get_or_insert_with(|| wording.blind_spot(spot));
            }
        }
        let report = wording.report(outcome);
        for test in &report.tests {
            let alone = *self.alone.entry(test.id.clone()).or_insert(test.status);
            let findings =
                test.findings.iter().map(|finding| format!("{}: {}", finding.guard, finding.detail));
            let why = listed(test.reason.iter().cloned().chain(findings));
            if round == 0 && test.status.is_failure() {
                self.objections.insert(format!("{} fails even alone: {why}", test.id));
            } else if test.status != alone {
                self.objections
                    .insert(format!("{} ends otherwise beside the others than alone: {why}", test.id));
            }
        }
        self.objections
            .extend(report.findings.iter().map(|finding| format!("{}: {}", finding.guard, finding.detail)));
        self.has_tripped |= report.exit_code() == exit::TRIPPED;
        if let Some(missing) = report.missing_layers.iter().find(|missing| missing.name == Layer::Observer) {
            self.gap = Some(format!("there is no observer: {}", missing.reason));
        }
    }

    fn conclude(mut self, args: &Args, wording: &Wording, at_once: usize) -> Result<u8> {
        let skipped: Vec<&String> =
            self.alone.iter().filter(|(_, status)| **status == Status::Skip).map(|(id, _)| id).collect();
        let ran = self.alone.len() - skipped.len();
        if ran == 0 {
            self.objections.insert("every test skipped, so nothing is proven".to_owned());
        }
        let mut lines = Vec::new();
        for (resource, users) in self.shared.iter().take(MOST_SHOWN) {
            let users = users
                .iter()
                .map(|(test, changes)| format!("{test}{}", if *changes { "" } else { " (reads it)" }));
            lines.push(format!("{} is shared by {}", wording.resource(resource), listed(users)));
        }
        lines.extend(
            self.shared.len().checked_sub(MOST_SHOWN + 1).map(|more| format!("{} more are shared", more + 1)),
        );
        lines.extend(self.objections);

        let is_safe = lines.is_empty();
        if is_safe {
            let (tests, rounds) =
                (counted(ran, "test", "tests"), counted(args.rounds.get(), "order", "orders"));
            lines.push(format!(
                "{tests} passed alone, and {at_once} at a time in {rounds} shuffled with seed {}",
                args.seed
            ));
        }
        match &self.gap {
            Some(gap) => lines.push(format!("only the repeated runs count, and a race may not have struck; {gap}")),
            None if is_safe => lines.push(format!(
                "of the {} that they touched outside their sandboxes, none is changed by one and used by another",
                counted(self.touched.len(), "path or port", "paths and ports")
            )),
            None => {}
        }
        lines.extend(
            (!skipped.is_empty() && ran > 0)
                .then(|| format!("nothing is known of what skipped: {}", listed(skipped))),
        );
        let verdict = match (is_safe, &self.gap) {
            (false, _) => "is not safe",
            (true, None) => "is safe",
            (true, Some(_)) => "looks safe",
        };
        let body: String = lines.iter().map(|line| format!("  {}\n", one_line(line))).collect();
        print(format!("`parallel = true` {verdict} for family `{}`:\n{body}", one_line(&args.family)))?;
        Ok(if is_safe {
            exit::PASSED
        } else if self.has_tripped {
            exit::TRIPPED
        } else {
            exit::FAILED
        })
    }
}
