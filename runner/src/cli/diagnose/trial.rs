//! One guarded run of the test under one change. Each is a whole run, with its controls and comparisons.

use std::collections::BTreeMap;

use super::suspects::Suspects;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;
use crate::engine::{
    Engine, Options, {self},
};
use crate::model::{Layer, Layers, Status, TestCase};
use crate::report::Event;

pub struct Bench<'a> {
    pub host: &'a Host,
    pub registry: &'a Registry,
    pub case: &'a TestCase,
    pub options: Options,
    pub runs: usize,
}

#[derive(Default)]
pub struct Variant {
    pub restored: Vec<String>,
    pub withheld: Vec<String>,
    pub layers_off: Vec<Layer>,
}

pub struct Seen {
    pub status: Status,
    /// Whatever the guards say.
    pub has_passed_itself: bool,
    pub layers: Layers,
}

impl Bench<'_> {
    pub(super) fn run(&mut self, variant: &Variant) -> Result<Seen> {
        let (mut host, mut registry) = (self.host.clone(), self.registry.clone());
        host.env.retain(|name, _| !variant.withheld.iter().any(|withheld| name == withheld.as_str()));
        registry.families[self.case.family].env.pass.extend(variant.restored.iter().cloned());
        let layers = !Layers::from_iter(variant.layers_off.iter().copied());
        let engine = Engine::start(&host, &registry, Options { jobs: 1, layers, ..self.options.clone() })?;
        let finished = engine.run(std::slice::from_ref(self.case), &BTreeMap::new(), &mut |_: Event| {})?;
        self.runs += 1;

        let report = finished.whole()?;
        let test = &report.tests[0];
        Ok(Seen {
            status: if report.findings.is_empty() { test.status } else { Status::Tripped },
            has_passed_itself: test.reason.is_none(),
            layers: report.layers.iter().copied().collect(),
        })
    }

    pub(super) fn suspects(&self) -> Result<Suspects> {
        let nowhere = "/nonexistent".as_ref();
        let (around, _) = engine::surroundings(self.host, self.registry, &self.options, nowhere);
        let (profile, policy) =
            engine::profile(self.host, &self.registry.families[self.case.family], &around, nowhere)?;
        Ok(Suspects::sort(self.host, &profile, &policy))
    }
}
