//! `tripline explain`: where and how a test runs. It runs no test, and prints no variable's value.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;

use strum::VariantArray;

use super::project::{Project, TestArgs};
use super::{Invoked, print};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{listed, one_line, shell_word};
use crate::config::{Family, Registry};
use crate::confine::Feature;
use crate::engine::{
    Means, Options, Rig, {self},
};
use crate::kinds::BuildOptions;
use crate::model::{Action, Invocation, Layer, Network, TestCase};
use crate::policy::{Policy, environment};
use crate::select;
use crate::select::timings::Timings;
use crate::worker::protocol::Profile;

const WIDTH: usize = 100;
const MARGIN: usize = 12;

pub fn run(invoked: &Invoked, args: TestArgs) -> Result<u8> {
    let (host, registry) = (&invoked.host, invoked.load_registry()?);
    let (project, case) = Project::with_test(host, &registry, &args.test, &args.build)?;
    let family = &registry.families[case.family];
    let mut page = Page::default();
    page.line("Test", &case.id);
    page.line("Family", &format!("{}: {}", family.name, crate::kinds::membership(&registry, &case)));
    page.line("Lane", &lane(host, &registry, &case, &args.build)?);
    let timeout =
        family.timeout.map_or("none".to_owned(), |limit| humantime::format_duration(limit).to_string());
    page.line(
        "Runs",
        &format!("{}; timeout {timeout}", if family.parallel { "beside other tests" } else { "alone" }),
    );
    let gates = family.gates().into_iter().map(|gate| match project.gates.check(&gate) {
        Ok(()) => format!("{gate}: met"),
        Err(why) => format!("{gate}: NOT MET, so the test is skipped: {why}"),
    });
    page.lines("Gates", gates);
    page.command(family, &case);

    let mut rig = Rig::new(host)?;
    let means =
        rig.probe(Means { layers: family.layers, network: family.network, mechanism: family.observe_by })?;
    let layers = Layer::VARIANTS.iter().map(|&layer| match rig.refusal(Feature::Layer(layer)) {
        _ if means.layers.contains(layer) => format!("{layer}: in force"),
        Some(why) => format!("{layer}: missing ({why})"),
        None => format!("{layer}: switched off by the family"),
    });
    page.lines("Layers", layers);
    let (around, no_checkout) = engine::surroundings(host, &registry, &project.starter.options, rig.folder());
    let (profile, policy) = engine::profile(host, family, &around, &rig.program())?;
    page.reach(family, &policy, means, no_checkout);
    page.variables(host, &profile, &case);
    print(page.0)
}

/// A shard depends on all the tests of its lane.
fn lane(host: &Host, registry: &Registry, case: &TestCase, build: &BuildOptions) -> Result<String> {
    let mut cases = vec![case.clone()];
    if let Some(lane) =
        registry.lanes.iter().find(|lane| lane.shards > 1 && lane.families.contains(&case.family))
    {
        cases = Project::open(host, registry, &lane.families, build, Options::default())?.found.cases;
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
    }

    fn reach(&mut self, family: &Family, policy: &Policy, means: Means, no_checkout: Option<String>) {
        let is_private = means.layers.contains(Layer::Namespaces) && policy.needed_in_tmp.is_some();
        let temp = policy.temp.iter().map(|it| {
            format!("{}{}", it.display(), if is_private && **it == *"/tmp" { " (private)" } else { "" })
        });
        let mut writable = vec![format!("its sandbox, devices, {}", listed(temp))];
        writable.push(match no_checkout {
            None => "in the checkout: files that git ignores, and new files that it removes again".to_owned(),
            Some(why) => format!("the checkout is not guarded: {why}"),
        });
        // A path elsewhere may be the value of one of the caller's variables.
        let inside = policy.free.iter().filter(|folder| folder.starts_with(&policy.root));
        writable.extend(inside.map(|folder| format!("{}/", policy.spell(folder))));
        writable.extend(
            policy
                .free
                .iter()
                .any(|it| !it.starts_with(&policy.root))
                .then(|| "Cargo's target directory".to_owned()),
        );
        writable.extend(family.allow.write.iter().map(|glob| format!("{glob} (allowed)")));
        self.lines("May write", writable.into_iter());

        let mut reachable = vec![
            match means.network {
                Network::Guarded => "its own servers, name services, a passed proxy, and remote hosts",
                Network::Private => "its own servers, on a loopback of its own",
                Network::Host => "its own sockets, and any port",
            }
            .to_owned(),
        ];
        reachable.extend(family.allow.sockets.iter().map(|socket| format!("{socket} (allowed)")));
        reachable.extend(family.allow.ports.iter().map(|port| format!("port {port} (allowed)")));
        self.lines("May reach", reachable.into_iter());
        if !family.expect_trip.is_empty() {
            self.line("Must trip", &listed(&family.expect_trip));
        }
    }

    fn variables(&mut self, host: &Host, profile: &Profile, case: &TestCase) {
        let of_adapter = match &case.action {
            Action::Run(invocation, _) => &invocation.env[..],
            Action::Ignore(_) | Action::Broken(_) => &[],
        };
        let names = |variables: &[(OsString, OsString)]| {
            variables.iter().map(|(name, _)| name.clone()).collect::<BTreeSet<_>>()
        };
        let is_callers = |(name, value): &&(OsString, OsString)| {
            host.env.get(name) == Some(value) && !environment::is_set(name)
        };
        let (kept, given): (Vec<_>, Vec<_>) = profile.kept.iter().partition(is_callers);
        let passed = names(&profile.passed);
        let mut set: BTreeSet<OsString> = given.into_iter().map(|(name, _)| name.clone()).collect();
        set.extend(
            environment::of_sandbox("".as_ref())
                .map(|(name, _)| name)
                .chain(["PWD", "TRIPLINE"].map(Into::into)),
        );
        set.extend(
            ["TRIPLINE_LAB", "TRIPLINE_LAB_TOOLS"]
                .map(Into::into)
                .into_iter()
                .filter(|_| !profile.labs.is_empty()),
        );
        let set = &(&(&set - &passed) | &names(of_adapter)) | &names(&profile.set);
        let kept =
            &kept.into_iter().map(|(name, _)| name.clone()).chain(passed).collect::<BTreeSet<_>>() - &set;
        let dropped = host.env.keys().filter(|name| !kept.contains(*name) && !set.contains(*name));
        self.names("Kept", &kept);
        self.names("Set", &set);
        self.names("Dropped", dropped);
    }

    fn line(&mut self, label: &str, text: &str) {
        let _ = writeln!(self.0, "{label:<MARGIN$}{}", one_line(text));
    }

    fn lines(&mut self, mut label: &str, lines: impl Iterator<Item = String>) {
        for line in lines {
            self.line(std::mem::take(&mut label), &line);
        }
        if !label.is_empty() {
            self.line(label, "none");
        }
    }

    fn names<'a>(&mut self, label: &str, names: impl IntoIterator<Item = &'a OsString>) {
        let mut lines: Vec<String> = Vec::new();
        for name in names.into_iter().map(|name| name.to_string_lossy()) {
            match lines.last_mut().filter(|line| MARGIN + line.len() + name.len() < WIDTH) {
                Some(line) => *line += &format!(" {name}"),
                None => lines.push(name.into_owned()),
            }
        }
        self.lines(label, lines.into_iter());
    }
}
