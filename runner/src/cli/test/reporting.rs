//! What `tripline test` does once its tests have ended: it holds the report against the flags, and hands it out.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::Args;
use crate::base::error::exit;

use crate::base::host::Host;
use crate::cli::CommandContext;
use crate::config::Registry;
use crate::model::{Action, Status, TestCase};
use crate::policy::environment::withheld_by_default;
use crate::project::remark;
use crate::report::{
    self, Edits, OpenRecord, Outputs, PartialCoverage, Problem, Report, Run, Terminal, Wording,
};
use crate::select::code::TestedCode;
use crate::select::{Plan, RecordedResults, last_run};
use crate::sys::signals;

/// The skips that a required lane or `--fail-on-gate-skip` forbids.
pub fn forbidden_skips(report: &Report, registry: &Registry, plan: &Plan, args: &Args) -> Vec<Problem> {
    let required: Vec<&str> = plan.required.iter().map(|id| &*registry.families[*id].name).collect();
    let files = plan.tests.iter().filter(|case| case.holds_whole_tests(&registry.families[case.family]));
    let files = files.map(|case| case.id.as_str()).collect();
    Vec::from_iter(report::forbidden_skips(report, &required, &args.fail_on_gate_skip, &files))
}

/// The skips that tripline itself has caused.
pub fn withheld_variables(report: &Report, host: &Host, registry: &Registry, plan: &Plan) -> Vec<Problem> {
    // Most runs have no skip that names any variable of the caller's.
    let by_family = LazyCell::new(|| -> HashMap<&str, _> {
        registry.families.iter().map(|family| (&*family.name, withheld_by_default(host, family))).collect()
    });
    let cases = LazyCell::new(|| -> HashMap<&str, _> {
        plan.tests.iter().map(|case| (case.id.as_str(), case)).collect()
    });
    report::skips_for_withheld_variables(report, |test, name| {
        let is_set_by_runner = || match cases.get(&*test.id).map(|case| &case.action) {
            Some(Action::Run(invocation, _)) => invocation.env.iter().any(|(own, _)| own == name),
            _ => false,
        };
        let is_withheld = || match cases.get(&*test.id).filter(|case| !case.overrides.is_empty()) {
            Some(case) => withheld_by_default(host, &registry.settings_of(&case.settings())).contains(name),
            None => by_family[&*test.family].contains(name),
        };
        host.var(name).is_some() && is_withheld() && !is_set_by_runner()
    })
}

/// Adds what `merge` needs to know of a run, beside its plan.
pub fn describe_run(run: &mut Run, code: Option<TestedCode>, coverage: Vec<PartialCoverage>) {
    run.coverage = Some(coverage);
    if let Some(code) = code {
        run.commit = Some(code.commit);
        run.untracked_files = Some(code.untracked_files);
        run.edits = Some(Edits { files: code.edited_files, digest: code.digest_of_edits });
    }
}

/// The command as the report gives it.
pub fn command_line(context: &CommandContext, wording: &Wording) -> String {
    // The hook has the run write to a file of its own.
    let words = match context.push {
        Some(_) => Outputs::split_off(context.words.clone(), Path::new("")).1,
        None => context.words.clone(),
    };
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    format!("{} {}", context.program_name(), wording.typed_command(&words))
}

/// Tells `show` that a run has begun, even one whose registry cannot be read. The hook's run is not kept, since it is
/// a run of another checkout.
pub fn begin_record(context: &CommandContext) -> Option<OpenRecord> {
    if context.push.is_some() {
        return None;
    }
    let registry = Registry::locate(&context.host.cwd, context.registry.as_deref())?;
    OpenRecord::begin(&context.host, &registry, command_outline(context))
}

/// The command with only the names of tripline's own flags. To tell which other words are secrets would take the
/// registry and a search of the work tree, which a run must not wait for.
fn command_outline(context: &CommandContext) -> String {
    let mut outline = vec![context.program_name()];
    for word in context.words.iter().map(|word| word.to_str().unwrap_or_default()) {
        match word {
            "--" => {
                outline.push("-- ...");
                break;
            }
            "test" if !outline.contains(&"test") => outline.push(word),
            _ if word.starts_with("--") => outline.extend(word.split('=').next()),
            _ => outline.push("..."),
        }
    }
    outline.dedup();
    outline.join(" ")
}

/// A problem if the run took longer than `--max-wall-ms`.
pub fn overtime(took: Duration, args: &Args) -> Option<Problem> {
    let limit = args.max_wall_ms?;
    let took = took.as_millis();
    if took <= u128::from(limit) {
        return None;
    }
    let detail = format!("the run took {took} ms, and --max-wall-ms is {limit}");
    Some(Problem { exit_code: exit::FAILED, detail })
}

/// Writes the report to its files, the record for `show`, the terminal and GitHub's summary. Returns the exit code.
pub fn publish(
    mut report: Report,
    plan: Plan,
    host: &Host,
    registry: &Registry,
    args: &Args,
    terminal: Terminal,
    record: Option<OpenRecord>,
) -> u8 {
    let run = &mut report.runs[0];
    run.plan = plan.stamp.into();
    run.signal = signals::interruption();
    let mut stored = terminal.wording.for_storing(&report);
    let rerun = terminal.rerun_for_storing();
    for test in stored.tests.iter_mut().filter(|test| test.status.is_failure()) {
        test.rerun = Some(rerun.rerun(test));
    }
    // The files come first, since a terminal that has gone may end the process when it is written to.
    let unwritten = args.outputs.write(&stored).err();
    last_run::save(registry, host, &without_partial_passes(&report, &plan.tests, args.runner.may_narrow()));
    let problem = unwritten.as_ref().map(Problem::from);
    let is_kept = record.is_some_and(|record| {
        let mut kept = stored.clone();
        kept.problems.extend(problem.clone());
        record.end(kept, rerun)
    });
    terminal.finish(&report, is_kept);
    report::github::publish(host, &stored, &args.outputs);
    if let Some(error) = unwritten {
        remark(format_args!("error: {error}"));
    }
    report.problems.extend(problem);
    report.exit_code()
}

/// The results for `--rerun-failed`. A pass of only some of a file's cases is left out, since it says nothing of a
/// case that failed before.
fn without_partial_passes<'a>(
    report: &'a Report,
    planned: &[TestCase],
    runner_may_narrow: bool,
) -> RecordedResults<'a> {
    let mut may_be_partial = HashSet::new();
    for test in planned {
        if runner_may_narrow || test.part.as_ref().is_some_and(|part| !part.is_whole && test.is_group) {
            may_be_partial.insert(test.id.as_str());
        }
    }
    let mut partial = HashSet::new();
    for test in &report.tests {
        if !test.cases.is_empty() && !test.cases_are_checks && may_be_partial.contains(test.id.as_str()) {
            partial.insert(test.id.as_str());
        }
    }
    let mut results = report.recorded();
    results
        .tests
        .retain(|test| !partial.contains(test.id) || !matches!(test.status, Status::Pass | Status::Skip));
    results
}
