//! Finds what a test's verdict hangs on, by running it under one change after another.

use std::path::PathBuf;
use strum::VariantArray;

use super::narrow;
use super::suspects::Suspects;
pub use super::trial::TrialRunner;
use super::trial::{TrialResult, Variant};
use crate::base::error::Result;
use crate::base::paths::resolve;
use crate::model::{Layer, Layers, Mechanism, Status, Tool};

/// How often a verdict must come out the same before anything is concluded from it.
const REPEATS: usize = 4;
/// Each further cause costs another search.
const MOST_CAUSES: usize = 4;

#[derive(Debug, PartialEq)]
pub struct Diagnosis {
    /// In the environment that `tripline test` gives, or `None` if that varies.
    pub clean: Option<Status>,
    pub causes: Vec<Cause>,
    /// Restoring these would not be harmless on this host.
    pub untried: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Cause {
    /// Under the same conditions it ended in both ways.
    Flaky(Status, Status),
    /// With all of these restored, it ends so.
    Restored(Vec<String>, Status),
    /// Without these, which it gets from the caller, it passes.
    Inherited(Vec<String>),
    /// With these secrets in sight and these paths of the home shared, it ends so.
    Files { read: Vec<PathBuf>, share: Vec<PathBuf>, status: Status },
    /// Without these layers it passes.
    Layers(Layers),
    /// Observed in this way it passes.
    ObserveBy(Mechanism),
    /// With labs of these tools too, and in a pane or not, it ends so.
    Labs { tools: Vec<Tool>, in_pane: bool, status: Status },
    /// Without the shims it passes.
    Shims,
    /// In a new process, and not a fork, it passes.
    Forked,
    /// In one process with the rest of its file it ends so.
    Company(Status),
    /// With the real home it passes.
    EmptyHome,
}

enum Stop {
    Flaky(Status, Status),
    Error(crate::base::error::Error),
}

impl From<crate::base::error::Error> for Stop {
    fn from(error: crate::base::error::Error) -> Self {
        Self::Error(error)
    }
}

pub fn diagnose(trials: &mut TrialRunner) -> Result<Diagnosis> {
    let mut diagnosis = Diagnosis { clean: None, causes: Vec::new(), untried: Vec::new() };
    match search(trials, &mut diagnosis) {
        Ok(()) => {}
        Err(Stop::Flaky(first, second)) => diagnosis.causes = vec![Cause::Flaky(first, second)],
        Err(Stop::Error(error)) => return Err(error),
    }
    Ok(diagnosis)
}

fn search(trials: &mut TrialRunner, diagnosis: &mut Diagnosis) -> Result<(), Stop> {
    let first = steady(trials, &Variant::default(), REPEATS)?;
    let (clean, observes) = (first.status, first.layers.contains(Layer::Observer));
    diagnosis.clean = Some(clean);
    let Suspects {
        mut dropped,
        dangerous,
        toolchain_homes,
        folders,
        inherited,
        secrets,
        has_open_network,
        in_home,
    } = trials.suspects()?;
    let may_open = observes && !has_open_network;
    if observes { &mut dropped } else { &mut diagnosis.untried }.extend(dangerous);
    if observes && clean != Status::Pass {
        dropped.extend(toolchain_homes);
    }

    // One cause can hide another, so the search goes on among the variables that are left.
    while !dropped.is_empty() && diagnosis.causes.len() < MOST_CAUSES {
        let restoring = |names: &[String]| Variant { restored: names.to_vec(), ..Variant::default() };
        let Some((culprits, status)) = explain(trials, &dropped, restoring, |status| status != clean)? else {
            break;
        };
        dropped.retain(|name| !culprits.contains(name));
        diagnosis.causes.push(Cause::Restored(culprits, status));
    }
    diagnosis.causes.extend(try_other_processes(trials, clean)?);
    // Labs would mend it too, but only because they mean a new process.
    if !diagnosis.causes.contains(&Cause::Forked) {
        diagnosis.causes.extend(try_labs(trials, clean)?);
    }
    let is_mended = diagnosis.causes.iter().any(|cause| {
        matches!(
            cause,
            Cause::Forked
                | Cause::Company(Status::Pass)
                | Cause::Restored(_, Status::Pass)
                | Cause::Labs { status: Status::Pass, .. }
        )
    });
    if clean != Status::Pass && !is_mended {
        let withholding = |names: &[String]| Variant { withheld: names.to_vec(), ..Variant::default() };
        if let Some((culprits, _)) =
            explain(trials, &inherited, withholding, |status| status == Status::Pass)?
        {
            diagnosis.causes.push(Cause::Inherited(culprits));
        } else if observes
            && let Some(cause) = try_files(trials, clean, if may_open { &secrets } else { &[] }, &in_home)?
        {
            diagnosis.causes.push(cause);
        } else if !may_open
            && !secrets.is_empty()
            && first.layers.intersects(Layer::Namespaces | Layer::Landlock)
        {
            // Without its layers the test would have them too, and nothing would keep it from remote hosts.
            diagnosis.untried.extend(["your secrets", "fewer layers"].map(str::to_owned));
        } else if clean != Status::Tripped {
            // A test that has tripped a guard would do its harm without the layers.
            diagnosis.causes.extend(blame_sandbox(trials, first.layers, folders, &mut diagnosis.untried)?);
        }
    }
    // A test that fails only now and then may have kept still so far.
    let last =
        steady(trials, &Variant::default(), if diagnosis.causes.is_empty() { REPEATS } else { 2 })?.status;
    if last == clean { Ok(()) } else { Err(Stop::Flaky(clean, last)) }
}

/// If changing all of `names` gives a verdict of interest, a smallest set of them that gives it too.
fn explain<T: Clone>(
    trials: &mut TrialRunner,
    names: &[T],
    variant: impl Fn(&[T]) -> Variant,
    is_of_interest: impl Fn(Status) -> bool,
) -> Result<Option<(Vec<T>, Status)>, Stop> {
    if names.is_empty() {
        return Ok(None);
    }
    let status = trials.run(&variant(names))?.status;
    if !is_of_interest(status) {
        return Ok(None);
    }
    confirm(trials, &variant(names), status)?;
    let culprits =
        narrow::smallest(names, |some| trials.run(&variant(some)).map(|seen| seen.status == status))?;
    confirm(trials, &variant(&culprits), status)?;
    Ok(Some((culprits, status)))
}

/// A test may need a secret, or a folder of the real home. With either it may go on to trip a guard, which says more.
fn try_files(
    trials: &mut TrialRunner,
    clean: Status,
    secrets: &[PathBuf],
    in_home: &[PathBuf],
) -> Result<Option<Cause>, Stop> {
    let opening = |read: &[PathBuf]| Variant { read: read.to_vec(), ..Variant::default() };
    if let Some((read, status)) = explain(trials, secrets, opening, |status| status != clean)? {
        return Ok(Some(Cause::Files { read, share: Vec::new(), status }));
    }
    // One folder that the test writes to may spoil a trial, so only the test's own verdict counts at first.
    let sharing = |share: &[PathBuf]| Variant { share: share.to_vec(), ..opening(secrets) };
    if clean == Status::Tripped {
        return Ok(None);
    }
    let Some(in_home) = passing_share(trials, in_home.to_vec(), sharing)? else { return Ok(None) };
    let share =
        narrow::smallest(&in_home, |some| trials.run(&sharing(some)).map(|seen| seen.has_passed_itself))?;
    let with = |read: &[PathBuf]| Variant { share: share.clone(), ..opening(read) };
    if trials.run(&with(&[]))?.status == Status::Pass {
        confirm(trials, &with(&[]), Status::Pass)?;
        return Ok(Some(Cause::Files { read: Vec::new(), share, status: Status::Pass }));
    }
    let found = explain(trials, secrets, with, |status| status == Status::Pass)?;
    Ok(found.map(|(read, status)| Cause::Files { read, share, status }))
}

/// Paths with which the test itself passes. What is shared is read-only, so those that it writes to are dropped.
fn passing_share(
    trials: &mut TrialRunner,
    mut paths: Vec<PathBuf>,
    sharing: impl Fn(&[PathBuf]) -> Variant,
) -> Result<Option<Vec<PathBuf>>> {
    while !paths.is_empty() {
        let seen = trials.run(&sharing(&paths))?;
        if seen.has_passed_itself {
            return Ok(Some(paths));
        }
        let is_written = |path: &mut PathBuf| {
            let real = trials.host.home().map(|home| resolve(&home.join(path)));
            real.is_some_and(|real| seen.refused.iter().any(|it| it.starts_with(&real)))
        };
        if paths.extract_if(.., is_written).count() == 0 {
            break;
        }
    }
    Ok(None)
}

/// A test may need a process that imported its code itself, or what an earlier test of its file leaves.
fn try_other_processes(trials: &mut TrialRunner, clean: Status) -> Result<Option<Cause>, Stop> {
    let test = trials.case;
    let unforked = Variant { is_unforked: true, ..Variant::default() };
    if clean != Status::Pass && test.server.is_some() && trials.run(&unforked)?.status == Status::Pass {
        return confirm(trials, &unforked, Status::Pass).map(|()| Some(Cause::Forked));
    }
    let names = test.part.as_ref().map_or(&[][..], |part| part.tests.names());
    if names.len() < 2 || !names.iter().any(|name| test.id.name() == Some(name)) {
        return Ok(None);
    }
    let together = Variant { has_company: true, ..Variant::default() };
    let status = trials.run(&together)?.status;
    // Another test may end the process first, or trip a guard beside one that fails as before.
    if status == clean || status == Status::Cancelled || (clean != Status::Pass && status != Status::Pass) {
        return Ok(None);
    }
    confirm(trials, &together, status).map(|()| Some(Cause::Company(status)))
}

/// A test may need a session to be running; and one that passes may do so only because none is.
fn try_labs(trials: &mut TrialRunner, clean: Status) -> Result<Option<Cause>, Stop> {
    let family = &trials.registry.families[trials.case.family];
    let is_new = |tool: &Tool| !family.labs.contains(tool) && trials.host.which(tool.name()).is_some();
    let tools: Vec<Tool> = Tool::VARIANTS.iter().copied().filter(is_new).collect();
    let passes = |status| status == Status::Pass && status != clean;
    let trips = |status| status == Status::Tripped && status != clean;
    if !family.labs.is_empty() {
        let in_pane = !family.in_pane;
        let variant = Variant { in_pane: Some(in_pane), ..Variant::default() };
        // Leaving the pane would only hide a call that goes astray.
        if clean != Status::Tripped
            && let status = trials.run(&variant)?.status
            && (passes(status) || trips(status))
        {
            confirm(trials, &variant, status)?;
            return Ok(Some(Cause::Labs { tools: Vec::new(), in_pane, status }));
        }
    }
    let places: &[bool] = match clean {
        _ if !family.labs.is_empty() => &[family.in_pane],
        Status::Pass => &[true],
        _ => &[true, false],
    };
    for &in_pane in places {
        let with =
            |tools: &[Tool]| Variant { labs: tools.to_vec(), in_pane: Some(in_pane), ..Variant::default() };
        if let Some((tools, status)) =
            explain(trials, &tools, with, |status| passes(status) || trips(status))?
        {
            return Ok(Some(Cause::Labs { tools, in_pane, status }));
        }
    }
    Ok(None)
}

fn blame_sandbox(
    trials: &mut TrialRunner,
    layers: Layers,
    folders: Vec<String>,
    untried: &mut Vec<String>,
) -> Result<Option<Cause>, Stop> {
    if layers.contains(Layer::Observer) {
        // It may well try to write there too, which is blocked and says nothing about what it lacked.
        let variant = Variant { restored: folders, ..Variant::default() };
        if trials.run(&variant)?.has_passed_itself && steady(trials, &variant, 2)?.has_passed_itself {
            return Ok(Some(Cause::EmptyHome));
        }
        let other = match trials.registry.families[trials.case.family].observe_by {
            Mechanism::Notify => Mechanism::Ptrace,
            Mechanism::Ptrace => Mechanism::Notify,
        };
        let variant = Variant { observe_by: Some(other), ..Variant::default() };
        if trials.run(&variant)?.status == Status::Pass {
            return confirm(trials, &variant, Status::Pass).map(|()| Some(Cause::ObserveBy(other)));
        }
    } else {
        untried.extend(folders.into_iter().filter(|name| name == "HOME"));
        let variant = Variant { has_no_shims: true, ..Variant::default() };
        if trials.run(&variant)?.status == Status::Pass {
            return confirm(trials, &variant, Status::Pass).map(|()| Some(Cause::Shims));
        }
    }
    // The fewest layers first, and the observer last, as it is the one that stops everything.
    let (namespaces, landlock, observer) = (Layer::Namespaces, Layer::Landlock, Layer::Observer);
    let orders: [&[Layer]; 5] =
        [&[namespaces], &[landlock], &[namespaces, landlock], &[observer], Layer::VARIANTS];
    let mut tried = vec![Layers::EMPTY];
    for off in orders.map(|off| off.iter().copied().collect::<Layers>() & layers) {
        if tried.contains(&off) {
            continue;
        }
        tried.push(off);
        let variant = Variant { layers_off: off.iter().collect(), ..Variant::default() };
        match trials.run(&variant)?.status {
            Status::Pass => {
                return confirm(trials, &variant, Status::Pass).map(|()| Some(Cause::Layers(off)));
            }
            Status::Tripped => break,
            _ => {}
        }
    }
    Ok(None)
}

fn steady(trials: &mut TrialRunner, variant: &Variant, times: usize) -> Result<TrialResult, Stop> {
    let first = trials.run(variant)?;
    for _ in 1..times {
        let status = trials.run(variant)?.status;
        if status != first.status {
            return Err(Stop::Flaky(first.status, status));
        }
    }
    Ok(first)
}

fn confirm(trials: &mut TrialRunner, variant: &Variant, expected: Status) -> Result<(), Stop> {
    let status = steady(trials, variant, 2)?.status;
    if status == expected { Ok(()) } else { Err(Stop::Flaky(expected, status)) }
}
