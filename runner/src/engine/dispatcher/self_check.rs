//! Seatbelt has never been run on a Mac, so each run tries it before it relies on it.

use std::rc::Rc;

use super::Dispatcher;
use crate::base::error::Result;
use crate::confine::{Confinement, Coverage, Enforcement, Hiding};
use crate::engine::machine::Machine;
use crate::guards::control::{ControlPlan, ControlResults, Harm};
use crate::model::{Guard, Layer, Layers, Obstacle};

const PLAN: ControlPlan = ControlPlan { with_checkout: false, hiding: Hiding::ByKernel, is_alone: true };

impl<M: Machine> Dispatcher<M> {
    /// A worker that has as much of what is wanted as the host grants, and how much that is.
    pub fn take_worker(&mut self, wanted: &Rc<Confinement>) -> Result<(M::Worker, Enforcement)> {
        let (worker, granted) = self.machine.take_worker(wanted)?;
        if !granted.layers.contains(Layer::Seatbelt) || self.void_probes.is_some() {
            return Ok((worker, granted));
        }
        self.machine.put_back(worker);
        let unhindered = self.run_control(Enforcement::of(Layers::EMPTY), PLAN)?;
        let void = unhindered.into_iter().filter(|(_, result)| result.harm != Harm::Full);
        self.void_probes = Some(void.map(|(guard, _)| guard).collect());

        let alone = Enforcement::of(Layer::Seatbelt.into());
        let results = self.run_control(alone, PLAN)?;
        if !results
            .iter()
            .any(|(guard, it)| alone.coverage(*guard) != Coverage::None && it.harm == Harm::None)
        {
            self.machine.do_without(Obstacle::SeatbeltStopsNothing.to(Layer::Seatbelt));
        }
        self.machine.take_worker(wanted)
    }

    /// A violation that fails by itself shows nothing of the layer.
    pub(super) fn discount_void_probes(&self, granted: Enforcement, results: &mut ControlResults) {
        if granted.observes() || !granted.layers.contains(Layer::Seatbelt) {
            return;
        }
        for (guard, result) in
            results.iter_mut().filter(|(it, _)| self.void_probes.iter().flatten().any(|void| void == *it))
        {
            result.harm = Harm::Full;
            // The others are noticed by a comparison.
            if matches!(guard, Guard::Signal | Guard::Network | Guard::Secrets) {
                result.fired = None;
            }
        }
    }
}
