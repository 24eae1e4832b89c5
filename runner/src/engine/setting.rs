//! What a family's tests run under.

use std::ops::BitAnd;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::Engine;
use crate::base::error::Result;
use crate::base::host::{Environment, Host};
use crate::config::{Family, Severity};
use crate::confine::Confinement;
use crate::model::{Guard, Mechanism};
use crate::policy::{Policy, Surroundings, environment};
use crate::worker::protocol::{Profile, Streams};
use crate::worker::sandbox::{self};

pub struct Setting {
    /// Shared by the families that can share workers.
    pub wanted: Rc<Confinement>,
    /// The same with the observer that no signal interrupts.
    pub traced: Rc<Confinement>,
    pub profile: Rc<Profile>,
}

impl Setting {
    pub fn new(engine: &Engine, family: &Family) -> Result<Self> {
        let (profile, policy) = profile(engine.host, family, &engine.surroundings, &engine.rig.program())?;
        let wanted = Confinement {
            layers: family.layers.bitand(engine.options.layers),
            network: family.network,
            mechanism: family.observe_by,
            record_touches: engine.options.record_touches,
            takes_input: engine.options.streams == Streams::Inherited,
            policy,
        };
        let (wanted, traced) = match engine.settings.values().find(|other| *other.wanted == wanted) {
            Some(other) => (Rc::clone(&other.wanted), Rc::clone(&other.traced)),
            None => {
                (Rc::new(wanted.clone()), Rc::new(Confinement { mechanism: Mechanism::Ptrace, ..wanted }))
            }
        };
        Ok(Self { wanted, traced, profile: Rc::new(profile) })
    }
}

/// What the family's tests get, and what they may touch.
pub fn profile(
    host: &Host,
    family: &Family,
    around: &Surroundings,
    program: &Path,
) -> Result<(Profile, Policy)> {
    let (kept, passed) = (environment::kept(host), environment::passed(host, family)?);
    let set: Environment = family.env.set.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let all = [&kept, &passed, &set].into_iter().flatten().map(|(name, value)| (name.clone(), value.clone()));
    let policy = around.policy(host, family, &all.collect())?;
    // `tmux kill-server` and its like return before the server is gone.
    let is_strict = family.leaks == Severity::Fail && !family.expect_trip.contains(&Guard::Leak);
    let profile = Profile {
        family: family.name.clone(),
        program: program.into(),
        kept: kept.into_iter().collect(),
        passed: passed.into_iter().collect(),
        set: set.into_iter().collect(),
        git_config: sandbox::git_config(around.checkout.as_ref().map(|checkout| &*checkout.root)),
        labs: family.labs.clone(),
        in_pane: family.in_pane,
        forbid_in_daemons: family.forbid_in_daemons.clone(),
        setup: family.setup.clone(),
        teardown: family.teardown.clone(),
        settle: Duration::from_millis(if is_strict { 500 } else { 250 }),
    };
    Ok((profile, policy))
}
