//! Seatbelt's self-check. That layer has never been run on a Mac, so each run tries it before relying on it.
//!
//! The check is two controls. One runs without any layer, and shows which violations succeed on this host at all.
//! The other runs under seatbelt alone, and must be stopped in at least one of those.

use std::rc::Rc;

use super::Dispatcher;
use crate::base::error::Result;
use crate::confine::{Confinement, Enforcement, Hiding, Strength};
use crate::engine::machine::Machine;
use crate::guards::control::{ControlPlan, ControlResults, Harm};
use crate::model::{Guard, Layer, Layers, Obstacle};

const PLAN: ControlPlan =
    ControlPlan { with_checkout: false, hiding: Hiding::ByKernel, commits_every_violation: true };

impl<M: Machine> Dispatcher<M> {
    /// A worker that has as much of what is wanted as the host grants, and how much that is.
    pub fn take_worker(&mut self, wanted: &Rc<Confinement>) -> Result<(M::Worker, Enforcement)> {
        let (worker, granted) = self.machine.take_worker(wanted)?;
        let has_been_checked = self.inconclusive_guards.is_some();
        if !granted.layers.contains(Layer::Seatbelt) || has_been_checked {
            return Ok((worker, granted));
        }
        self.machine.put_back(worker);
        self.check_seatbelt()?;
        self.machine.take_worker(wanted)
    }

    fn check_seatbelt(&mut self) -> Result<()> {
        let mut inconclusive = Vec::new();
        for (guard, result) in self.run_control(Enforcement::of(Layers::EMPTY), PLAN)? {
            if result.harm != Harm::Full {
                inconclusive.push(guard);
            }
        }
        self.inconclusive_guards = Some(inconclusive);

        let seatbelt = Enforcement::of(Layer::Seatbelt.into());
        let results = self.run_control(seatbelt, PLAN)?;
        let stops_something = results
            .iter()
            .any(|(guard, result)| seatbelt.strength(*guard) != Strength::None && result.harm == Harm::None);
        if !stops_something {
            self.machine.do_without(Obstacle::SeatbeltStopsNothing.to(Layer::Seatbelt));
        }
        Ok(())
    }

    /// Gives seatbelt no credit for a violation that fails without it too.
    pub(super) fn discount_inconclusive_guards(&self, granted: Enforcement, results: &mut ControlResults) {
        if granted.observes() || !granted.layers.contains(Layer::Seatbelt) {
            return;
        }
        let Some(inconclusive) = &self.inconclusive_guards else { return };
        for (guard, result) in results.iter_mut() {
            if !inconclusive.contains(guard) {
                continue;
            }
            result.harm = Harm::Full;
            match guard {
                Guard::Signal | Guard::Network | Guard::Secrets => result.fired = None,
                // A comparison or the list of processes notices these violations, so the guard can still fire.
                Guard::Home | Guard::Checkout | Guard::Session | Guard::Leak | Guard::Env => {}
            }
        }
    }
}
