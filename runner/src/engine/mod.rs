//! Runs a plan: owns the workers, orders all events, and ends with the report.

mod attribute;
mod compare;
pub mod gates;
mod hints;
mod judge;
mod link;
mod listing;
mod pool;
mod rig;
mod run;
mod run_directory;
mod schedule;
mod setting;
mod summary;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::thread::JoinHandle;

use self::compare::History;
pub use self::pool::Means;
use self::rig::Control;
pub use self::rig::Rig;
pub use self::run::Finished;
use self::setting::Setting;
pub use self::setting::profile;
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::config::Registry;
use crate::guards::checkout;
use crate::guards::watch::Watch;
use crate::model::{FamilyId, Layers, Network};
use crate::policy::Surroundings;
use crate::report::Finding;
use crate::sys::signals;
use crate::worker::protocol::Streams;

#[derive(Debug, Clone)]
pub struct Options {
    pub jobs: usize,
    pub retries: u32,
    pub fail_fast: bool,
    /// Keeps the sandboxes of tests that fail.
    pub keep: bool,
    pub streams: Streams,
    /// The layers that are left on.
    pub layers: Layers,
    pub allow_write: Vec<String>,
    /// Paths that tests may write without a word in the registry, such as Cargo's target directory.
    pub free: Vec<PathBuf>,
    /// Files that the command itself writes meanwhile.
    pub own_files: Vec<PathBuf>,
    pub record_touches: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            retries: 0,
            fail_fast: false,
            keep: false,
            streams: Streams::Captured,
            layers: Layers::ALL,
            allow_write: Vec::new(),
            free: Vec::new(),
            own_files: Vec::new(),
            record_touches: false,
        }
    }
}

pub struct Engine<'a> {
    host: &'a Host,
    registry: &'a Registry,
    options: Options,
    surroundings: Surroundings,
    /// Why there is no checkout to guard.
    no_checkout: Option<String>,
    /// The first look at what is compared is taken while the workers start. It comes before the rig, which
    /// removes the folder that it writes to.
    watch: Watching,
    rig: Rig,
    settings: BTreeMap<FamilyId, Rc<Setting>>,
    controls: Vec<Control>,
    history: History,
    /// Traced to no single test, such as those of a command that listed tests.
    findings: Vec<Finding>,
}

impl Engine<'_> {
    pub(super) fn heed_signals(&mut self) {
        while let Some(notice) = signals::next() {
            match notice {
                signals::Notice::End { at_once } => self.rig.pool.tell_busy(if at_once {
                    &crate::worker::protocol::Request::Kill
                } else {
                    &crate::worker::protocol::Request::Stop
                }),
                signals::Notice::Suspend => {
                    self.rig.pool.tell_busy(&crate::worker::protocol::Request::Pause);
                    let _ = signal_hook::low_level::raise(libc::SIGSTOP);
                    self.rig.pool.tell_busy(&crate::worker::protocol::Request::Resume);
                }
            }
        }
    }
}

struct Watching {
    beginning: Option<JoinHandle<Result<Watch>>>,
    begun: Option<Watch>,
}

impl<'a> Engine<'a> {
    /// From here on the guards watch, so build before calling this.
    pub fn start(host: &'a Host, registry: &'a Registry, options: Options) -> Result<Self> {
        signals::listen()?;
        let rig = Rig::new(host)?;
        let (surroundings, no_checkout) = surroundings(host, registry, &options, rig.folder());
        let (caller, protected, root) = (host.clone(), registry.protect.paths.clone(), registry.root.clone());
        let checkout = surroundings.checkout.clone();
        let beginning = std::thread::Builder::new()
            .spawn(move || Watch::begin(&caller, &protected, &root, checkout.as_ref()))
            .context(|| "cannot start a thread")?;
        let watch = Watching { beginning: Some(beginning), begun: None };
        let (settings, controls, history, findings) = Default::default();
        Ok(Self {
            host,
            registry,
            options,
            surroundings,
            no_checkout,
            watch,
            rig,
            settings,
            controls,
            history,
            findings,
        })
    }

    /// What the guards found while tests were being listed.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn setting(&mut self, family: FamilyId) -> Result<Rc<Setting>> {
        if !self.settings.contains_key(&family) {
            let setting = Setting::new(self, &self.registry.families[family])?;
            self.settings.insert(family, Rc::new(setting));
        }
        Ok(Rc::clone(&self.settings[&family]))
    }

    /// Whether every guard that these means arm has been shown to fire. Runs the control the first time.
    fn is_proven(&mut self, means: Means) -> Result<bool> {
        if self.control_of(means).is_none() {
            let asked = Means { network: Network::Guarded, ..means };
            let control = self.rig.control(asked, self.surroundings.checkout.is_some(), false);
            // Ctrl-C ends the git that a control asks, which must not make its guard look silent.
            let control = control.map_err(signals::blame)?;
            if signals::interruption().is_some() {
                return Ok(false);
            }
            self.controls.push(control);
        }
        Ok(self.controls.iter().all(|control| self.silent_guards(control).next().is_none()))
    }

    fn control_of(&self, means: Means) -> Option<&Control> {
        self.controls.iter().find(|control| control.asked == Means { network: Network::Guarded, ..means })
    }
}

impl Watching {
    fn get(&mut self) -> Result<&mut Watch> {
        if let Some(beginning) = self.beginning.take() {
            let begun = beginning.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.begun = Some(begun.map_err(signals::blame)?);
        }
        self.begun.as_mut().ok_or_else(|| Error::setup("the guards could not take their first look"))
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.beginning.take().map(JoinHandle::join);
    }
}

/// What all families of a run have in common, and why there is no checkout, if there is none.
pub fn surroundings(
    host: &Host,
    registry: &Registry,
    options: &Options,
    folder: &Path,
) -> (Surroundings, Option<String>) {
    let found = checkout::find(host, &registry.root, folder.join("protected.list"));
    let surroundings = Surroundings {
        root: registry.root.clone(),
        run_directory: folder.to_owned(),
        checkout: found.clone().ok(),
        protected: registry.protect.paths.clone(),
        free: options.free.clone(),
        allow_write: options.allow_write.clone(),
    };
    (surroundings, found.err())
}
