//! The page of `tripline explain`: where and how a test runs. It runs no test, and shows no variable's value.
//!
//! Each fact comes from the code that a real run uses, so the page cannot differ from what a test gets.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{listed, one_line, shell_word, wrapped};
use crate::config::{Family, Registry};
use crate::confine::Enforcement;
use crate::engine::FamilyRuntime;
use crate::kinds::{self, BuildOptions};
use crate::model::{Action, Feature, InPane, Invocation, Layer, Refusal, TestCase, Tool};
use crate::policy::environment::{LAB_VARIABLES, VariableSource};
use crate::project::Project;
use crate::report::wording;
use crate::select;
use crate::select::cache::Cache;
use crate::select::timings::Timings;
use crate::worker::protocol::Profile;

const WIDTH: usize = 100;
const MARGIN: usize = 12;

/// The page for the test that `typed` names.
pub fn page(host: &Host, registry: &Registry, typed: &str, build: &BuildOptions) -> Result<String> {
    Project::consult(host, registry, |project| write_page(project, typed, build))
}

fn write_page(project: &mut Project, typed: &str, build: &BuildOptions) -> Result<String> {
    let registry = project.registry;
    let case = project.find_test(typed, build, None)?;
    let family = &*registry.settings_of(&case.settings());
    let mut page = Page::default();
    page.line("Test", &case.id);
    page.line("Family", &format!("{}: {}", family.name, kinds::membership(registry, &case)));
    page.overrides(registry, &case);
    page.line("Lane", &lane(project, &case, build)?);
    page.line("Runs", &schedule(family));
    page.lines("Gates", gates(project, &case)?);
    page.labs(family);
    page.steps(family, &case);

    let runtime = project.engine.runtime_with(&case.settings())?;
    let (granted, refusals) = project.engine.try_confinement(&runtime.wanted)?;
    page.lines("Layers", layers(family, granted, &refusals));
    page.access(project, &runtime, granted)?;
    if !family.expect_trip.is_empty() {
        page.line("Must trip", &listed(&family.expect_trip));
    }
    page.cache_forecast(project, &case, build, granted)?;
    page.variables(project.host, &runtime.profile, &case);
    Ok(page.text)
}

fn lane(project: &mut Project, case: &TestCase, build: &BuildOptions) -> Result<String> {
    let registry = project.registry;
    let sharded = registry.lanes.iter().find(|lane| lane.shards > 1 && lane.families.contains(&case.family));
    let cases = match sharded {
        // A test's shard depends on all the tests of its lane.
        Some(lane) => project.discover(&lane.families, build)?.cases,
        None => vec![case.clone()],
    };
    Ok(match select::shard_of(registry, &cases, &Timings::load(registry)?, &case.id) {
        Some((name, why)) => format!("{name}: {why}"),
        None => "none: no lane holds its family".to_owned(),
    })
}

fn schedule(family: &Family) -> String {
    let how = if family.parallel { "beside other tests" } else { "alone" };
    let mut line = match family.timeout {
        Some(limit) => format!("{how}; timeout {}", humantime::format_duration(limit)),
        None => format!("{how}; timeout none"),
    };
    if family.retries > 0 {
        let _ = write!(line, "; retries {}", family.retries);
    }
    if !family.locks.is_empty() {
        let _ = write!(line, "; lock {}", listed(&family.locks));
    }
    line
}

fn gates(project: &mut Project, case: &TestCase) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for gate in project.registry.families[case.family].gates() {
        match project.engine.gate_fault(case.family, &gate) {
            Ok(None) => lines.push(format!("{gate}: met")),
            Ok(Some(fault)) => {
                let why = project.wording.gate_fault(&fault);
                lines.push(format!("{gate}: NOT MET, so the test is skipped: {why}"));
            }
            Err(failure) => return Err(project.wording.error(failure)),
        }
    }
    Ok(lines)
}

fn layers(family: &Family, granted: Enforcement, refusals: &[Refusal]) -> Vec<String> {
    let mut lines = Vec::new();
    for layer in Layer::on_by_default() | family.layers {
        if granted.layers.contains(layer) {
            lines.push(format!("{layer}: in force"));
        } else if let Some(refusal) = Feature::Layer(layer).refusal_among(refusals) {
            lines.push(format!("{layer}: missing ({})", wording::refusal(refusal)));
        } else {
            lines.push(format!("{layer}: switched off by the family"));
        }
    }
    lines
}

/// The words that start a test, as a shell would take them.
pub fn command_line(invocation: &Invocation) -> String {
    let first = kinds::first_words(invocation).unwrap_or_else(|_| vec![invocation.program.clone()]);
    let mut words = Vec::new();
    for word in first.iter().chain(&invocation.args) {
        words.push(shell_word(&word.to_string_lossy()).into_owned());
    }
    words.join(" ")
}

/// Lines of text, with labels in the margin.
#[derive(Default)]
struct Page {
    text: String,
}

impl Page {
    fn overrides(&mut self, registry: &Registry, case: &TestCase) {
        if !case.overrides.is_empty() {
            let entries = registry.overrides_of(case);
            self.lines(
                "Overrides",
                entries.map(|entry| format!("{}: {}", registry.at(entry.line), entry.text)),
            );
        }
        self.line_if_set("Quarantine", registry.quarantine_of(case));
    }

    fn labs(&mut self, family: &Family) {
        if family.labs.is_empty() {
            return;
        }
        let pane = if family.in_pane == InPane::No { "" } else { "; starts as if in a pane of the stand-in" };
        let labs = family.labs.iter().map(|tool| {
            let is_named = family.in_pane == InPane::Named && *tool == Tool::Herdr;
            format!(
                "{tool}: a stand-in {} session, and a lab{pane}",
                if is_named { "named" } else { "default" }
            )
        });
        self.lines("Labs", labs);
    }

    /// The test's command, and what runs around it, in their order.
    fn steps(&mut self, family: &Family, case: &TestCase) {
        self.line_if_set("Before", family.before.as_deref());
        self.line_if_set("Setup", family.setup.as_deref());
        match &case.action {
            Action::Run(invocation, _) => {
                self.line("Command", &command_line(invocation));
                self.line("Directory", &invocation.cwd.to_string_lossy());
            }
            Action::Ignore(reason) => self.line("Command", &format!("none, as it is left out: {reason}")),
            Action::Broken(_) => self.line("Command", "none, as it could not be loaded"),
        }
        self.line_if_set("Teardown", family.teardown.as_deref());
        self.line_if_set("After", family.after.as_deref());
    }

    /// What the test may write, reach and see.
    fn access(&mut self, project: &mut Project, runtime: &FamilyRuntime, granted: Enforcement) -> Result<()> {
        if !granted.observes() {
            let mut shims = Vec::new();
            for shim in &runtime.profile.shims {
                shims.push(format!("{}: first on PATH, refuses calls to a live session", shim.tool));
            }
            self.lines("Shims", shims);
        }
        let no_checkout = project.engine.no_checkout()?;
        self.lines("May write", project.wording.writable(runtime.policy(), granted, no_checkout.as_ref()));
        self.lines("May reach", wording::reachable(runtime.policy(), granted));
        self.lines("Hidden", project.wording.hidden(runtime.policy(), granted));
        let shared: Vec<String> =
            runtime.profile.home.shown_folders.iter().map(|folder| project.wording.path(folder)).collect();
        if !shared.is_empty() {
            self.lines("Shared", shared);
        }
        Ok(())
    }

    /// Whether `--cached` would leave the test out.
    fn cache_forecast(
        &mut self,
        project: &mut Project,
        case: &TestCase,
        build: &BuildOptions,
        granted: Enforcement,
    ) -> Result<()> {
        if project.registry.quarantine_of(case).is_some() {
            self.line("Cached", "never: it is in quarantine");
            return Ok(());
        }
        let Ok(mut cache) = Cache::open(project.host, project.registry) else { return Ok(()) };
        // A forked test depends on which files are loaded with it, so the forecast is for a run of its whole family.
        let cases = match case.server {
            Some(_) => project.discover(&[case.family], build)?.cases,
            None => Vec::new(),
        };
        let as_in_family = cases.iter().find(|other| other.id == case.id).unwrap_or(case);
        let forecast = project.engine.forecast(&mut cache, as_in_family, &cases, granted)?;
        self.lines("Cached", project.wording.forecast(&forecast));
        Ok(())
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
        let _ = writeln!(self.text, "{label:<MARGIN$}{}", one_line(text));
    }

    fn line_if_set(&mut self, label: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.line(label, text);
        }
    }

    /// Only the first line gets the label. Without any line, the page says "none".
    fn lines(&mut self, label: &str, lines: impl IntoIterator<Item = String>) {
        let mut lines = lines.into_iter();
        self.line(label, lines.next().as_deref().unwrap_or("none"));
        for line in lines {
            self.line("", &line);
        }
    }

    fn names<'a>(&mut self, label: &str, names: impl IntoIterator<Item = &'a OsString>) {
        let names: Vec<_> = names.into_iter().map(|name| name.to_string_lossy()).collect();
        let lines = wrapped(&names.join(" "), WIDTH - MARGIN);
        self.lines(label, lines.into_iter().filter(|line| !line.is_empty()));
    }
}
