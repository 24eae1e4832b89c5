//! What a family's jobs run under. A [`FamilyRuntime`] has two parts:
//!
//! - A [`Confinement`] holds the layers and the policy. It is fixed when a worker starts.
//! - A [`Profile`] holds the environment, HOME, labs and steps. A worker can take another between two jobs.

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::RunOptions;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{Family, Severity};
use crate::confine::{Confinement, Enforcement};
use crate::guards::shims;
use crate::kinds;
use crate::model::{Guard, Mechanism};
use crate::policy::environment::{FamilyEnvironment, TestEnvironment};
use crate::policy::{Access, Grant, HomeLayout, Policy, Surroundings};
use crate::worker::protocol::Profile;
use crate::worker::sandbox;

/// Tells an engine's runtimes apart. A family may have several in turn, since a build or `before` can change it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RuntimeId(pub usize);

/// A family, with all that is worked out from it before its first job. Tests with overrides get one of their own.
pub struct FamilyRuntime {
    pub(super) id: RuntimeId,
    pub family: Family,
    /// What the family asks of its workers. Families that ask for the same share their workers.
    pub wanted: Rc<Confinement>,
    /// Like `wanted`, but under ptrace, where no signal interrupts a call.
    pub(super) traced: Rc<Confinement>,
    /// Like `wanted`, but with no record of inputs. Gates run under this too.
    pub(super) unrecorded: Rc<Confinement>,
    /// `unrecorded`, unless what a listing reads counts too.
    pub(super) for_listing: Rc<Confinement>,
    pub profile: Rc<Profile>,
    /// Like `profile`, but with none of the family's own variables.
    pub(super) bare_profile: Rc<Profile>,
    /// The tests' environment, as far as it is known before one starts.
    pub preview: TestEnvironment<'static>,
}

impl FamilyRuntime {
    /// `program` is the path by which jobs reach tripline.
    pub(super) fn new(
        id: RuntimeId,
        host: &Host,
        family: &Family,
        options: &RunOptions,
        surroundings: &Surroundings,
        program: &Path,
    ) -> Result<Self> {
        let environment = FamilyEnvironment::new(host, family);
        // Sandboxes are numbered from 1, so a grant on a path in this one opens nothing.
        let placeholder = surroundings.run_directory.join("0");
        let preview =
            environment.preview(&kinds::working_folder(&surroundings.root, family), &placeholder, &[]);
        let variables = preview.to_map();

        let git_config = sandbox::git_config(surroundings.checkout.as_ref().map(|checkout| &*checkout.root));
        let home = HomeLayout::new(host, family, &variables, surroundings.project(), git_config);
        let mut words: Vec<OsString> = kinds::configured_words(family).into_iter().map(Into::into).collect();
        words.extend_from_slice(&options.command);
        let enforcement = Enforcement {
            layers: family.layers & options.layers,
            network: family.network,
            mechanism: family.observe_by,
        };
        let wanted = Confinement {
            enforcement,
            policy: surroundings.policy(host, family, &variables, &words, &home)?,
            record_touches: options.record_touches,
            record_inputs: options.record_inputs && (family.cache || options.record_every_family),
            takes_input: options.streams.takes_input(),
        };
        let traced = Confinement {
            enforcement: Enforcement { mechanism: Mechanism::Ptrace, ..enforcement },
            ..wanted.clone()
        };
        let unrecorded = Confinement { record_inputs: false, ..wanted.clone() };

        let shims_for = |env: &TestEnvironment| {
            if family.shims { shims::wanted(host, env, &surroundings.root) } else { Vec::new() }
        };
        let bare = FamilyEnvironment::without_family(host);
        let bare_shims = shims_for(&bare.preview(&surroundings.root, &placeholder, &[]));
        let profile = Profile {
            program: program.into(),
            environment,
            home,
            shims: shims_for(&preview),
            labs: family.labs.clone(),
            in_pane: family.in_pane,
            forbid_in_daemons: family.forbid_in_daemons.clone(),
            setup: family.setup.clone(),
            teardown: family.teardown.clone(),
            leak_grace: leak_grace(family),
        };
        let bare_profile = Profile { environment: bare, shims: bare_shims, ..profile.clone() };
        Ok(Self {
            id,
            family: family.clone(),
            for_listing: Rc::new(if options.is_uncached { wanted.clone() } else { unrecorded.clone() }),
            wanted: Rc::new(wanted),
            traced: Rc::new(traced),
            unrecorded: Rc::new(unrecorded),
            profile: Rc::new(profile),
            bare_profile: Rc::new(bare_profile),
            preview,
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.wanted.policy
    }

    /// Whether the two families are allowed to change the same paths.
    pub(super) fn has_allowances_of(&self, other: &Self) -> bool {
        let allows_a_change = |grant: &&Grant| grant.path_rule().is_some() && grant.access != Access::Read;
        self.policy()
            .exceptions()
            .filter(allows_a_change)
            .eq(other.policy().exceptions().filter(allows_a_change))
    }
}

/// How long a test's processes get to end by themselves, since `tmux kill-server` and its like return before the
/// server is gone. It is longer where a leak would fail the test.
fn leak_grace(family: &Family) -> Duration {
    let leak_fails = family.leaks == Severity::Fail && !family.expect_trip.contains(&Guard::Leak);
    Duration::from_millis(if leak_fails { 500 } else { 250 })
}
