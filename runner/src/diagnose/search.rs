//! Finds what a test's verdict depends on, by running it under one change after another.
//!
//! [`search`] gives the order of the experiments. Two rules hold for all of them. A change is tried only if the
//! layers in force make it harmless. A result counts only if it comes out the same again; if it does not, the test is
//! flaky, and the search stops.

use std::path::PathBuf;

use strum::VariantArray;

use super::neighbours::{self, NeighbourEffect};
use super::repeats::{CONFIRMATIONS, SearchStop, confirm, find_culprits, is_pass, passes, repeat};
use super::suspects::Suspects;
use super::trial::{TrialResult, TrialRunner, Variant};
use super::{folders, narrow};
use crate::base::error::Result;
use crate::base::paths::resolve;
use crate::model::{InPane, Layer, Layers, Mechanism, Status, Tool};

/// How often the clean verdict must come out the same before anything is concluded from it.
const REPEATS: usize = 4;
/// Each further cause costs another search.
const MOST_CAUSES: usize = 4;

#[derive(Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The verdict in the environment that `tripline test` gives, or `None` if that varies.
    pub clean: Option<Status>,
    pub causes: Vec<Cause>,
    /// What was not tried, as it would not be harmless on this host.
    pub untried: Vec<String>,
    /// The working folders that were not tried, for the same reason.
    pub untried_folders: Vec<PathBuf>,
    /// What the other tests of the family do to the test, if they were tried.
    pub neighbours: Option<NeighbourEffect>,
}

/// A change under which the test ends otherwise. A `Status` says how it then ends; without one, it passes.
#[derive(Debug, PartialEq)]
pub enum Cause {
    /// Nothing was changed, and the test ended in both ways.
    Flaky(Status, Status),
    /// All of these variables have the caller's values.
    Restored(Vec<String>, Status),
    /// These variables, which the test gets from the caller, are withheld.
    Inherited(Vec<String>),
    /// These secrets may be read, and these paths of the home are shared.
    Files { read: Vec<PathBuf>, share: Vec<PathBuf>, status: Status },
    /// These layers are off.
    Layers(Layers),
    /// The observer works in this way.
    ObserveBy(Mechanism),
    /// The test has labs of these tools too, and starts in a pane or not.
    Labs { tools: Vec<Tool>, in_pane: InPane, status: Status },
    /// The shims are off.
    Shims,
    /// The test runs in a new process, and not in a fork.
    Forked,
    /// The test runs in one process with these other tests of its file.
    OtherTests(Vec<String>, Status),
    /// HOME is the real home.
    EmptyHome,
    /// The test starts in this folder, which is relative to the registry.
    Folder(PathBuf),
    /// CARGO_HOME is the sandbox's, and not the user's.
    OwnCargoHome,
}

pub fn diagnose(trials: &mut TrialRunner) -> Result<Diagnosis> {
    let mut diagnosis = Diagnosis::default();
    match search(trials, &mut diagnosis) {
        Ok(()) => {}
        Err(SearchStop::Flaky(first, second)) => diagnosis.causes = vec![Cause::Flaky(first, second)],
        Err(SearchStop::Error(error)) => return Err(error),
    }
    Ok(diagnosis)
}

fn search(trials: &mut TrialRunner, diagnosis: &mut Diagnosis) -> Result<(), SearchStop> {
    let clean = repeat(trials, &Variant::default(), REPEATS)?;
    diagnosis.clean = Some(clean.status);
    let suspects = trials.suspects()?;

    try_restoring_variables(trials, &clean, &suspects, diagnosis)?;
    diagnosis.causes.extend(try_other_processes(trials, clean.status)?);
    if clean.status != Status::Pass && !diagnosis.causes.iter().any(makes_it_pass) {
        try_other_folders(trials, &clean, diagnosis)?;
    }
    // Labs would mend a test that suffers from a fork too, but only because they mean a new process.
    if !diagnosis.causes.contains(&Cause::Forked) {
        diagnosis.causes.extend(try_labs(trials, clean.status)?);
    }
    if clean.status != Status::Pass && !diagnosis.causes.iter().any(makes_it_pass) {
        let cause = try_remaining_changes(trials, &clean, &suspects, &mut diagnosis.untried)?;
        diagnosis.causes.extend(cause);
    }

    if may_depend_on_neighbours(clean.status, &diagnosis.causes) {
        diagnosis.neighbours = neighbours::search(trials, &clean)?;
    }

    // A test that fails only now and then may have ended in the same way so far by chance.
    let times = match diagnosis.neighbours {
        Some(NeighbourEffect::EverSince(_, status, _)) => {
            return confirm(trials, &Variant::default(), status);
        }
        // A collision had several chances to show, so a failure of the test's own gets as many.
        Some(NeighbourEffect::Beside(..)) => 2 * REPEATS,
        _ if diagnosis.causes.is_empty() => REPEATS,
        _ => CONFIRMATIONS,
    };
    let last = repeat(trials, &Variant::default(), times)?.status;
    if last == clean.status { Ok(()) } else { Err(SearchStop::Flaky(clean.status, last)) }
}

/// Whether it is still unknown why the test would fail in a whole run.
fn may_depend_on_neighbours(clean: Status, causes: &[Cause]) -> bool {
    match clean {
        Status::Pass => !causes.iter().any(|cause| matches!(cause, Cause::OtherTests(..))),
        Status::Fail | Status::Timeout => causes.is_empty(),
        _ => false,
    }
}

/// In another folder a test may overwrite or remove the project's files, and only the observer prevents that.
fn try_other_folders(
    trials: &mut TrialRunner,
    clean: &TrialResult,
    diagnosis: &mut Diagnosis,
) -> Result<(), SearchStop> {
    let folders = folders::candidates(trials.case, &trials.registry.root, &trials.host.cwd);
    if !clean.layers.contains(Layer::Observer) {
        diagnosis.untried_folders = folders;
        return Ok(());
    }
    for folder in folders {
        if passes(trials, &Variant { folder: Some(folder.clone()), ..Variant::default() })? {
            diagnosis.causes.push(Cause::Folder(folder));
            break;
        }
    }
    Ok(())
}

/// Whether a cause from the first experiments already shows how to make the test pass.
fn makes_it_pass(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::Forked
            | Cause::Folder(_)
            | Cause::OtherTests(_, Status::Pass)
            | Cause::Restored(_, Status::Pass)
            | Cause::Labs { status: Status::Pass, .. }
    )
}

/// Gives the test the caller's variables that the clean environment drops.
fn try_restoring_variables(
    trials: &mut TrialRunner,
    clean: &TrialResult,
    suspects: &Suspects,
    diagnosis: &mut Diagnosis,
) -> Result<(), SearchStop> {
    let mut names = suspects.dropped.clone();
    if clean.layers.contains(Layer::Observer) {
        names.extend_from_slice(&suspects.dangerous);
        if clean.status != Status::Pass {
            names.extend_from_slice(&suspects.toolchain_homes);
        }
    } else {
        diagnosis.untried.extend_from_slice(&suspects.dangerous);
    }

    let restoring = |names: &[String]| Variant { restored: names.to_vec(), ..Variant::default() };
    // One cause can hide another, so the search goes on among the variables that are left.
    while diagnosis.causes.len() < MOST_CAUSES {
        let found = find_culprits(trials, &names, restoring, |status| status != clean.status)?;
        let Some((culprits, status)) = found else { break };
        names.retain(|name| !culprits.contains(name));
        diagnosis.causes.push(Cause::Restored(culprits, status));
    }
    Ok(())
}

/// For a test that still does not pass: fewer variables, then more files, and last a weaker sandbox.
fn try_remaining_changes(
    trials: &mut TrialRunner,
    clean: &TrialResult,
    suspects: &Suspects,
    untried: &mut Vec<String>,
) -> Result<Option<Cause>, SearchStop> {
    let withholding = |names: &[String]| Variant { withheld: names.to_vec(), ..Variant::default() };
    if let Some((culprits, _)) = find_culprits(trials, &suspects.inherited, withholding, is_pass)? {
        return Ok(Some(Cause::Inherited(culprits)));
    }

    let own_cargo_home = Variant { has_own_cargo_home: true, ..Variant::default() };
    if suspects.has_default_cargo_home && passes(trials, &own_cargo_home)? {
        return Ok(Some(Cause::OwnCargoHome));
    }

    let is_observed = clean.layers.contains(Layer::Observer);
    let may_open_secrets = is_observed && !suspects.has_open_network;
    if is_observed {
        let secrets: &[PathBuf] = if may_open_secrets { &suspects.secrets } else { &[] };
        if let Some(cause) = try_files(trials, clean.status, secrets, &suspects.in_home)? {
            return Ok(Some(cause));
        }
    }

    let layers_hide_secrets = !suspects.secrets.is_empty()
        && clean.layers.intersects(Layer::Namespaces | Layer::Landlock | Layer::Seatbelt);
    if layers_hide_secrets && !may_open_secrets {
        // Without its layers the test would have the secrets too, and nothing would keep it from remote hosts.
        untried.extend(["your secrets", "fewer layers"].map(str::to_owned));
        return Ok(None);
    }
    // A test that has tripped a guard would do its harm without the layers.
    if clean.status == Status::Tripped {
        return Ok(None);
    }
    let cause = if is_observed {
        try_real_home_or_other_mechanism(trials, &suspects.folders)?
    } else {
        if suspects.folders.iter().any(|name| name == "HOME") {
            untried.push("HOME".to_owned());
        }
        try_without_shims(trials)?
    };
    if cause.is_some() { Ok(cause) } else { try_fewer_layers(trials, clean.layers) }
}

/// A test may need a secret, or a folder of the real home. With either it may go on to trip a guard, which says more.
fn try_files(
    trials: &mut TrialRunner,
    clean: Status,
    secrets: &[PathBuf],
    in_home: &[PathBuf],
) -> Result<Option<Cause>, SearchStop> {
    let opening = |read: &[PathBuf]| opening_and_sharing(read, &[]);
    if let Some((read, status)) = find_culprits(trials, secrets, opening, |status| status != clean)? {
        return Ok(Some(Cause::Files { read, share: Vec::new(), status }));
    }
    if clean == Status::Tripped {
        return Ok(None);
    }

    // One folder that the test writes to may trip a guard, so only the test's own verdict counts at first.
    let Some(enough) = share_that_passes(trials, secrets, in_home)? else { return Ok(None) };
    let share = narrow::smallest(&enough, |some| {
        trials.run(&opening_and_sharing(secrets, some)).map(|result| result.has_passed_itself)
    })?;
    if passes(trials, &opening_and_sharing(&[], &share))? {
        return Ok(Some(Cause::Files { read: Vec::new(), share, status: Status::Pass }));
    }
    let found = find_culprits(trials, secrets, |read| opening_and_sharing(read, &share), is_pass)?;
    Ok(found.map(|(read, status)| Cause::Files { read, share, status }))
}

fn opening_and_sharing(secrets: &[PathBuf], in_home: &[PathBuf]) -> Variant {
    Variant { read: secrets.to_vec(), share: in_home.to_vec(), ..Variant::default() }
}

/// Paths of the home with which the test itself passes. What is shared is read-only, so the paths that the test
/// writes to are dropped.
fn share_that_passes(
    trials: &mut TrialRunner,
    secrets: &[PathBuf],
    in_home: &[PathBuf],
) -> Result<Option<Vec<PathBuf>>> {
    let mut paths = in_home.to_vec();
    while !paths.is_empty() {
        let result = trials.run(&opening_and_sharing(secrets, &paths))?;
        if result.has_passed_itself {
            return Ok(Some(paths));
        }
        let Some(home) = trials.host.home() else { break };
        let count_before = paths.len();
        paths.retain(|path| {
            let real = resolve(&home.join(path));
            !result.refused.iter().any(|refused| refused.starts_with(&real))
        });
        if paths.len() == count_before {
            break;
        }
    }
    Ok(None)
}

/// A test may need a process that imported its code itself, or what an earlier test of its file leaves.
fn try_other_processes(trials: &mut TrialRunner, clean: Status) -> Result<Option<Cause>, SearchStop> {
    let test = trials.case;
    let unforked = Variant { without_fork: true, ..Variant::default() };
    if clean != Status::Pass && test.server.is_some() && passes(trials, &unforked)? {
        return Ok(Some(Cause::Forked));
    }

    let Some((tests, own)) = trials.place_in_file() else { return Ok(None) };
    let others = Vec::from_iter((0..tests.names().len()).filter(|place| *place != own));
    let together = |others: &[usize]| Variant { with_tests: others.to_vec(), ..Variant::default() };
    // Another test may end the process first, or trip a guard beside one that fails as before.
    let is_telling = |status| {
        status != clean && status != Status::Cancelled && (clean == Status::Pass || status != Status::Tripped)
    };
    let found = find_culprits(trials, &others, together, is_telling)?;
    let names = |places: Vec<usize>| places.into_iter().map(|place| tests.names()[place].clone()).collect();
    Ok(found.map(|(culprits, status)| Cause::OtherTests(names(culprits), status)))
}

/// A test may need a session to be running, and one that passes may do so only because none is.
fn try_labs(trials: &mut TrialRunner, clean: Status) -> Result<Option<Cause>, SearchStop> {
    let family = trials.family();
    let mut new_tools = Vec::new();
    for tool in Tool::VARIANTS {
        if !family.labs.contains(tool) && trials.host.which(tool.name()).is_some() {
            new_tools.push(*tool);
        }
    }
    let is_telling = |status| status != clean && (status == Status::Pass || status == Status::Tripped);

    // For a test that trips, leaving the pane would only hide a call that goes astray.
    if !family.labs.is_empty() && clean != Status::Tripped {
        for in_pane in [InPane::Default, InPane::No, InPane::Named] {
            if in_pane == family.in_pane || (in_pane == InPane::Named && !family.labs.contains(&Tool::Herdr))
            {
                continue;
            }
            let variant = Variant { in_pane: Some(in_pane), ..Variant::default() };
            let status = trials.run(&variant)?.status;
            if is_telling(status) {
                confirm(trials, &variant, status)?;
                return Ok(Some(Cause::Labs { tools: Vec::new(), in_pane, status }));
            }
        }
    }

    let mut in_pane_values = if !family.labs.is_empty() {
        vec![family.in_pane]
    } else if clean == Status::Pass {
        vec![InPane::Default]
    } else {
        vec![InPane::Default, InPane::No]
    };
    if new_tools.contains(&Tool::Herdr) {
        in_pane_values.push(InPane::Named);
    }
    for in_pane in in_pane_values {
        // Only herdr has a named stand-in.
        let tools = if in_pane == InPane::Named && family.in_pane != in_pane {
            &[Tool::Herdr]
        } else {
            &new_tools[..]
        };
        let with_labs =
            |tools: &[Tool]| Variant { labs: tools.to_vec(), in_pane: Some(in_pane), ..Variant::default() };
        if let Some((tools, status)) = find_culprits(trials, tools, with_labs, is_telling)? {
            return Ok(Some(Cause::Labs { tools, in_pane, status }));
        }
    }
    Ok(None)
}

/// Only for a test that has the observer, which keeps it from changing the real home.
fn try_real_home_or_other_mechanism(
    trials: &mut TrialRunner,
    folder_variables: &[String],
) -> Result<Option<Cause>, SearchStop> {
    // The test may well try to write there too, which is blocked and says nothing about what it lacked.
    let real_home = Variant { restored: folder_variables.to_vec(), ..Variant::default() };
    if trials.run(&real_home)?.has_passed_itself
        && repeat(trials, &real_home, CONFIRMATIONS)?.has_passed_itself
    {
        return Ok(Some(Cause::EmptyHome));
    }
    let other = match trials.family().observe_by {
        Mechanism::Notify => Mechanism::Ptrace,
        Mechanism::Ptrace => Mechanism::Notify,
    };
    if passes(trials, &Variant { observe_by: Some(other), ..Variant::default() })? {
        return Ok(Some(Cause::ObserveBy(other)));
    }
    Ok(None)
}

fn try_without_shims(trials: &mut TrialRunner) -> Result<Option<Cause>, SearchStop> {
    let variant = Variant { without_shims: true, ..Variant::default() };
    Ok(if passes(trials, &variant)? { Some(Cause::Shims) } else { None })
}

fn try_fewer_layers(trials: &mut TrialRunner, in_force: Layers) -> Result<Option<Cause>, SearchStop> {
    // The fewest layers go off first, and the observer last, as it is the one that stops everything.
    let choices: [&[Layer]; 5] = [
        &[Layer::Namespaces],
        &[Layer::Landlock],
        &[Layer::Namespaces, Layer::Landlock],
        &[Layer::Observer],
        Layer::VARIANTS,
    ];
    let mut tried = vec![Layers::EMPTY];
    for choice in choices {
        let layers_off = Layers::from_iter(choice.iter().copied()) & in_force;
        if tried.contains(&layers_off) {
            continue;
        }
        tried.push(layers_off);
        let variant = Variant { layers_off, ..Variant::default() };
        match trials.run(&variant)?.status {
            Status::Pass => {
                confirm(trials, &variant, Status::Pass)?;
                return Ok(Some(Cause::Layers(layers_off)));
            }
            // With still fewer layers, the test would do the harm that was just noticed.
            Status::Tripped => break,
            _ => {}
        }
    }
    Ok(None)
}
