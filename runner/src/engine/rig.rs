//! A run's folder and its workers: enough to learn the host's layers and to run a control.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::pool::{Means, Pool};
use super::run_directory::RunDirectory;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::confine::{Confinement, Feature, Refusal};
use crate::guards::control::{Decoys, FORBIDDEN, Shown};
use crate::model::{Guard, Invocation, Layer, Layers, Mechanism, Network, OutputFormat};
use crate::policy::{Policy, environment};
use crate::worker::protocol::{End, Job, Profile, Streams, Variables};

const CONTROL_LIMIT: Duration = Duration::from_secs(60);

pub struct Rig {
    /// Before the folder, so that the workers have gone when that is removed.
    pub(super) pool: Pool,
    pub(super) directory: RunDirectory,
    homes: Vec<PathBuf>,
    kept: Variables,
    controls: usize,
}

/// What became of the violations that were committed under one set of layers.
pub struct Control {
    pub asked: Means,
    pub shown: BTreeMap<Guard, Shown>,
}

impl Rig {
    pub fn new(host: &Host) -> Result<Self> {
        let directory = RunDirectory::create(host)?;
        let pool = Pool::new(host, directory.path().to_owned());
        let kept = environment::kept(host).into_iter().collect();
        Ok(Self { pool, directory, homes: host.homes.clone(), kept, controls: 0 })
    }

    pub fn folder(&self) -> &Path {
        self.directory.path()
    }

    pub fn program(&self) -> PathBuf {
        self.directory.program()
    }

    /// What the host grants of these means. It starts a worker to find out.
    pub fn probe(&mut self, wanted: Means) -> Result<Means> {
        let policy = Policy {
            homes: self.homes.iter().map(|home| home.clone().into()).collect(),
            run_directory: resolve(self.folder()).into(),
            needed_in_tmp: Some(Vec::new()),
            ..Policy::default()
        };
        let link = self.pool.take(&confinement(wanted, policy))?;
        let granted = link.means;
        self.pool.dismiss(link);
        Ok(granted)
    }

    pub fn host_layers(&mut self) -> Result<Layers> {
        let everything =
            Means { layers: Layers::ALL, network: Network::Guarded, mechanism: Mechanism::Notify };
        Ok(self.probe(everything)?.layers)
    }

    /// Why a worker has had to do without this.
    pub fn refusal(&self, feature: Feature) -> Option<&str> {
        let refusal: &Refusal = self.pool.refusals.iter().find(|refusal| refusal.feature == feature)?;
        Some(&refusal.reason)
    }

    /// Commits a violation for every guard, against decoys, in a worker like any other.
    ///
    /// With `is_alone`, also those that only the observer can notice, to see whether another layer stops them.
    pub fn control(&mut self, asked: Means, with_checkout: bool, is_alone: bool) -> Result<Control> {
        self.controls += 1;
        let decoys =
            Decoys::lay_out(resolve(self.folder()).join(format!("c.{}", self.controls)), with_checkout)?;
        let wanted = confinement(asked, decoys.policy());
        self.pool.warm_up(&wanted, 1)?;
        let mut watch = decoys.watch()?;
        let mut link = self.pool.take(&wanted)?;
        let layers = link.means.layers;
        if asked.observes() && !layers.contains(Layer::Observer) {
            let why = self.refusal(Feature::Layer(Layer::Observer)).unwrap_or_default();
            return Err(Error::setup(format!(
                "the observer started for the tests, and not for its control: {why}"
            )));
        }

        let profile = Profile {
            program: self.program().into(),
            kept: self.kept.clone(),
            set: vec![(FORBIDDEN.into(), "1".into())],
            forbid_in_daemons: vec![FORBIDDEN.to_owned()],
            ..Profile::default()
        };
        let (program, args, cwd) =
            (self.program().into(), decoys.arguments(layers, is_alone), self.folder().into());
        let job = Job {
            sandbox: decoys.sandbox().into(),
            invocation: Invocation { program, args, cwd, env: Default::default(), by_shebang: false },
            of_attempt: Vec::new(),
            protocol: OutputFormat::ExitStatus,
            streams: Streams::Captured,
            timeout: Some(CONTROL_LIMIT),
            keep: true,
        };
        link.submit(&Rc::new(profile), job);
        let outcome = link.outcome().unwrap_or_default();
        self.pool.dismiss(link);
        if let End::Broken(why) | End::NotStarted(why) = &outcome.end {
            return Err(Error::setup(format!("the guards' control could not run: {why}")));
        }
        Ok(Control { asked, shown: decoys.judge(layers, &outcome, &watch.changes()) })
    }
}

fn confinement(Means { layers, network, mechanism }: Means, policy: Policy) -> Rc<Confinement> {
    Rc::new(Confinement { layers, network, mechanism, record_touches: false, takes_input: false, policy })
}
