//! `tripline explain`: where and how a test runs. It runs no test, and prints no variable's value.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{listed, one_line, shell_word, wrapped};
use crate::cli::{Invoked, print};
use crate::config::{Family, Registry};
use crate::kinds::BuildOptions;
use crate::model::{Action, Feature, Invocation, Layer, TestCase};
use crate::policy::environment::{LAB_VARIABLES, VariableSource};
use crate::project::{Project, TestArgs};
use crate::report::wording;
use crate::select;
use crate::select::cache::Cache;
use crate::select::timings::Timings;
use crate::worker::protocol::Profile;

const WIDTH: usize = 100;
const MARGIN: usize = 12;

pub fn run(invoked: &Invoked, args: TestArgs) -> Result<u8> {
    let (host, registry) = (&invoked.host, invoked.load_registry()?.with_flags(&args.runner.family_flags()));
    print(Project::consult(host, &registry, |project| explain(project, host, &registry, &args))?.0)
}

fn explain(project: &mut Project, host: &Host, registry: &Registry, args: &TestArgs) -> Result<Page> {
    let case = project.find_test(&args.test, &args.build, None)?;
    let family = &registry.families[case.family];
    let mut page = Page::default();
    page.line("Test", &case.id);
    page.line("Family", &format!("{}: {}", family.name, crate::kinds::membership(registry, &case)));
    page.line("Lane", &lane(project, registry, &case, &args.build)?);
    let timeout =
        family.timeout.map_or("none".to_owned(), |limit| humantime::format_duration(limit).to_string());
    page.line(
        "Runs",
        &format!("{}; timeout {timeout}", if family.parallel { "beside other tests" } else { "alone" }),
    );
    let gates = family.gates().into_iter().map(|gate| match project.engine.gate_fault(case.family, &gate) {
        Ok(None) => Ok(format!("{gate}: met")),
        Ok(Some(fault)) => {
            Ok(format!("{gate}: NOT MET, so the test is skipped: {}", project.wording.gate_fault(&fault)))
        }
        Err(failure) => Err(project.wording.error(failure)),
    });
    page.lines("Gates", gates.collect::<Result<Vec<_>>>()?);
    page.command(family, &case);

    let setup = project.engine.setup(case.family)?;
    let (granted, refusals) = project.engine.probe(&setup.wanted)?;
    let layers = (Layer::USUAL | family.layers).into_iter().map(|layer| {
        match Feature::Layer(layer).refusal_among(&refusals) {
            _ if granted.layers.contains(layer) => format!("{layer}: in force"),
            Some(why) => format!("{layer}: missing ({})", wording::refusal(why)),
            None => format!("{layer}: switched off by the family"),
        }
    });
    page.lines("Layers", layers);
    if !granted.observes() {
        let tools = setup
            .profile
            .shims
            .iter()
            .map(|shim| format!("{}: first on PATH, refuses calls to a live session", shim.tool));
        page.lines("Shims", tools);
    }
    let no_checkout = project.engine.no_checkout()?;
    page.lines("May write", project.wording.writable(setup.policy(), granted, no_checkout.as_ref()));
    page.lines("May reach", wording::reachable(setup.policy(), granted));
    page.lines("Hidden", project.wording.hidden(setup.policy(), granted));
    let shared: Vec<String> = setup.profile.home.link_targets().map(|it| project.wording.path(it)).collect();
    if !shared.is_empty() {
        page.lines("Shared", shared);
    }
    if !family.expect_trip.is_empty() {
        page.line("Must trip", &listed(&family.expect_trip));
    }
    if let Ok(mut cache) = Cache::open(host, registry) {
        // A forked test depends on which files are loaded with it, so take a run of its whole family.
        let cases = match case.server {
            Some(_) => project.discover(&[case.family], &args.build)?.cases,
            None => Vec::new(),
        };
        let as_in_family = cases.iter().find(|other| other.id == case.id).unwrap_or(&case);
        let forecast = project.engine.forecast(&mut cache, as_in_family, &cases, granted)?;
        page.lines("Cached", project.wording.forecast(&forecast));
    }
    page.variables(host, &setup.profile, &case);
    Ok(page)
}

/// A shard depends on all the tests of its lane.
fn lane(project: &mut Project, registry: &Registry, case: &TestCase, build: &BuildOptions) -> Result<String> {
    let mut cases = vec![case.clone()];
    if let Some(lane) =
        registry.lanes.iter().find(|lane| lane.shards > 1 && lane.families.contains(&case.family))
    {
        cases = project.discover(&lane.families, build)?.cases;
    }
    Ok(match select::shard_of(registry, &cases, &Timings::load(registry)?, &case.id) {
        Some((name, why)) => format!("{name}: {why}"),
        None => "none: no lane holds its family".to_owned(),
    })
}

/// The words that start a test, as a shell would take them.
pub fn command_line(invocation: &Invocation) -> String {
    let first = crate::kinds::first_words(invocation).unwrap_or_else(|_| vec![invocation.program.clone()]);
    let words =
        first.iter().chain(&invocation.args).map(|word| shell_word(&word.to_string_lossy()).into_owned());
    words.collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn command(&mut self, family: &Family, case: &TestCase) {
        let lab = |tool| {
            format!(
                "{tool}: a stand-in default session, and a lab{}",
                if family.in_pane { "; starts as if in a pane of the stand-in" } else { "" }
            )
        };
        if !family.labs.is_empty() {
            self.lines("Labs", family.labs.iter().map(lab));
        }
        family.before.iter().for_each(|line| self.line("Before", line));
        family.setup.iter().for_each(|line| self.line("Setup", line));
        match &case.action {
            Action::Run(invocation, _) => {
                self.line("Command", &command_line(invocation));
                self.line("Directory", &invocation.cwd.to_string_lossy());
            }
            Action::Ignore(reason) => self.line("Command", &format!("none, as it is left out: {reason}")),
            Action::Broken(_) => self.line("Command", "none, as it could not be loaded"),
        }
        family.teardown.iter().for_each(|line| self.line("Teardown", line));
        family.after.iter().for_each(|line| self.line("After", line));
    }

    fn variables(&mut self, host: &Host, profile: &Profile, case: &TestCase) {
        let of_runner = match &case.action {
            Action::Run(invocation, _) => &invocation.env[..],
            Action::Ignore(_) | Action::Broken(_) => &[],
        };
        // Only names are shown, so it does not matter which folders the values lead to.
        let environment = profile.environment.preview(&host.cwd, Path::new("/dev/null"), of_runner);
        let mut kept = BTreeSet::new();
        let mut set = BTreeSet::new();
        for (name, _) in environment.iter() {
            match environment.source_of(name) {
                Some(VariableSource::Kept | VariableSource::Passed) => kept.insert(name.to_owned()),
                _ => set.insert(name.to_owned()),
            };
        }
        if !profile.labs.is_empty() {
            set.extend(LAB_VARIABLES.map(OsString::from));
        }
        let dropped = host.env.keys().filter(|name| !kept.contains(*name) && !set.contains(*name));
        self.names("Kept", &kept);
        self.names("Set", &set);
        self.names("Dropped", dropped);
    }

    fn line(&mut self, label: &str, text: &str) {
        let _ = writeln!(self.0, "{label:<MARGIN$}{}", one_line(text));
    }

    fn lines(&mut self, mut label: &str, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.line(std::mem::take(&mut label), &line);
        }
        if !label.is_empty() {
            self.line(label, "none");
        }
    }

    fn names<'a>(&mut self, label: &str, names: impl IntoIterator<Item = &'a OsString>) {
        let names: Vec<_> = names.into_iter().map(|name| name.to_string_lossy()).collect();
        self.lines(
            label,
            wrapped(&names.join(" "), WIDTH - MARGIN).into_iter().filter(|line| !line.is_empty()),
        );
    }
}
