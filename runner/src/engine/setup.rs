//! What a family's jobs run under.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::RunOptions;
use crate::base::error::Result;
use crate::base::glob;
use crate::base::host::{Environment, Host};
use crate::config::{Family, Severity};
use crate::confine::{Confinement, Enforcement};
use crate::guards::shims;
use crate::kinds;
use crate::model::{Guard, Mechanism, PortRange, Provision, template};
use crate::policy::{Access, Grant, HomeLayout, Policy, Surroundings, environment};
use crate::sessions;
use crate::worker::protocol::Profile;
use crate::worker::sandbox;

pub struct FamilySetup {
    /// With the command's overrides.
    pub family: Family,
    /// Shared by the families that can share workers.
    pub wanted: Rc<Confinement>,
    /// The same with the observer that no signal interrupts.
    pub(super) traced: Rc<Confinement>,
    /// The same with no record of inputs, as listings and gates need none.
    pub(super) unrecorded: Rc<Confinement>,
    pub profile: Rc<Profile>,
    /// For a program that a gate asks for its version: it gets none of the family's variables.
    pub(super) bare_profile: Rc<Profile>,
}

impl FamilySetup {
    pub(super) fn new(
        host: &Host,
        family: &Family,
        options: &RunOptions,
        around: &Surroundings,
        program: &Path,
    ) -> Result<Self> {
        let mut family = options.overrides.apply(family.clone());
        let (kept, mut passed) = (environment::kept(host), environment::passed(host, &family)?);
        if let Some(Provision { variables, servers }) =
            family.before.as_ref().and_then(|it| options.provisions.get(it))
        {
            passed.extend(variables.iter().cloned());
            family.allow.ports.extend(servers.ports.iter().map(|port| PortRange::only(*port)));
            // A `before` that happens to start the user's own session does not open it.
            let live = sessions::live_sockets(host);
            let is_guarded = |socket: &Path| {
                live.iter().any(|it| *it.path == *socket)
                    || around
                        .declared_sessions
                        .iter()
                        .flat_map(|it| &it.sockets)
                        .any(|rule| rule.matches(socket))
            };
            let own = servers.sockets.iter().filter(|socket| !is_guarded(socket.as_ref()));
            family.allow.sockets.extend(own.map(|socket| glob::escape(socket)));
        }
        let set = foreseen_values(&family, [&kept, &passed], around, program);
        let all = [&kept, &passed, &set].into_iter().flatten();
        let all: Environment = all.map(|(name, value)| (name.clone(), value.clone())).collect();
        let git_config = sandbox::git_config(around.checkout.as_ref().map(|checkout| &*checkout.root));
        let home = HomeLayout::new(host, &family, &all, around.project(), git_config);
        let mut words: Vec<OsString> = kinds::configured_words(&family).into_iter().map(Into::into).collect();
        words.extend(options.overrides.command.iter().cloned());
        let enforcement = Enforcement {
            layers: family.layers & options.layers,
            network: family.network,
            mechanism: family.observe_by,
        };
        let wanted = Confinement {
            enforcement,
            policy: around.policy(host, &family, &all, &words, &home)?,
            record_touches: options.record_touches,
            record_inputs: options.record_inputs && family.cache,
            takes_input: options.streams.takes_input(),
        };
        let traced = Confinement {
            enforcement: Enforcement { mechanism: Mechanism::Ptrace, ..enforcement },
            ..wanted.clone()
        };

        let shims_on = |env: &Environment| {
            let search_path = env.get(OsStr::new("PATH"))?;
            Some(if family.shims { shims::wanted(host, search_path, &around.root) } else { Vec::new() })
        };
        let bare_profile = Profile {
            program: program.into(),
            shims: shims_on(&kept).unwrap_or_default(),
            kept: kept.into_iter().collect(),
            home,
            ..Profile::default()
        };
        // `tmux kill-server` and its like return before the server is gone.
        let is_strict = family.leaks == Severity::Fail && !family.expect_trip.contains(&Guard::Leak);
        let profile = Profile {
            shims: shims_on(&set).unwrap_or_else(|| bare_profile.shims.clone()),
            passed: passed.into_iter().collect(),
            set: family.env.set.clone(),
            labs: family.labs.clone(),
            in_pane: family.in_pane,
            forbid_in_daemons: family.forbid_in_daemons.clone(),
            setup: family.setup.clone(),
            teardown: family.teardown.clone(),
            settle: Duration::from_millis(if is_strict { 500 } else { 250 }),
            ..bare_profile.clone()
        };
        let wanted = Rc::new(wanted);
        let plain = || Rc::new(Confinement { record_inputs: false, ..Confinement::clone(&wanted) });
        Ok(Self {
            family,
            unrecorded: if wanted.record_inputs { plain() } else { Rc::clone(&wanted) },
            wanted,
            traced: Rc::new(traced),
            profile: Rc::new(profile),
            bare_profile: Rc::new(bare_profile),
        })
    }

    /// A worker is found by the very value that it was started for.
    pub(super) fn share_workers_with<'a>(&mut self, mut others: impl Iterator<Item = &'a Rc<Self>>) {
        if let Some(other) = others.find(|other| other.wanted == self.wanted) {
            (self.wanted, self.traced) = (Rc::clone(&other.wanted), Rc::clone(&other.traced));
            self.unrecorded = Rc::clone(&other.unrecorded);
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.wanted.policy
    }

    /// Whether the two may change the same of what is compared.
    pub(super) fn has_allowances_of(&self, other: &Self) -> bool {
        let on_paths = |grant: &&Grant| grant.path_rule().is_some() && grant.access != Access::Read;
        self.policy().exceptions().filter(on_paths).eq(other.policy().exceptions().filter(on_paths))
    }
}

/// `env.set` as far as it is known before a test starts. What only a job knows stands for a place in no sandbox, so
/// that it opens nothing.
fn foreseen_values(
    family: &Family,
    below: [&Environment; 2],
    around: &Surroundings,
    program: &Path,
) -> Environment {
    let nowhere = around.run_directory.join("0");
    let of_job = Environment::from_iter(environment::of_job(&nowhere, program, &around.root));
    let [kept, passed] = below;
    let value = |name: &str| {
        let known = [passed, &of_job, kept].into_iter().find_map(|env| env.get(OsStr::new(name)));
        Some(known.cloned().unwrap_or_else(|| nowhere.clone().into()))
    };
    let set = template::expand(&family.env.set, &value).unwrap_or_default();
    set.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
