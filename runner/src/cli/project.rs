//! What the commands that deal in tests share: gates, building and listing.

use std::collections::BTreeMap;
use std::ops::BitAnd;

use super::Invoked;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::config::{Gate, Registry};
use crate::engine::gates::Gates;
use crate::engine::{Engine, Options, Rig};
use crate::kinds::{BuildOptions, Discovered};
use crate::model::{FamilyId, Invocation, Layers, Lister, Listing, TestCase};
use crate::report::{
    TerminalOptions, {self},
};
use crate::select;

/// The tests of some families, and what is needed to run them.
pub struct Project<'a> {
    pub found: Discovered,
    pub gates: Gates,
    /// Why each family whose gates are not met is skipped.
    pub unmet: BTreeMap<FamilyId, String>,
    pub starter: Starter<'a>,
}

/// The arguments of a command about one test.
#[derive(clap::Args)]
pub struct TestArgs {
    /// A test's id, its file, or a part of its id
    pub test: String,
    #[command(flatten)]
    pub build: BuildOptions,
}

/// Starts the engine only when something needs it, since listing scripts does not.
pub struct Starter<'a> {
    host: &'a Host,
    registry: &'a Registry,
    pub options: Options,
    engine: Option<Engine<'a>>,
}

impl<'a> Project<'a> {
    pub fn open(
        host: &'a Host,
        registry: &'a Registry,
        families: &[FamilyId],
        build: &BuildOptions,
        mut options: Options,
    ) -> Result<Self> {
        let gates = gates(host, registry, families, options.layers)?;
        let unmet: BTreeMap<_, _> =
            families.iter().filter_map(|id| Some((*id, gates.unmet(&registry.families[*id])?))).collect();
        let build = BuildOptions { gated_out: unmet.keys().copied().collect(), ..build.clone() };
        let survey = crate::kinds::survey(registry, host, families, &build)?;
        options.free.extend(survey.build_directories());
        let mut starter = Starter { host, registry, options, engine: None };
        Ok(Self { found: survey.list(&mut starter)?, gates, unmet, starter })
    }

    /// The one test that a command line names.
    pub fn with_test(
        host: &'a Host,
        registry: &'a Registry,
        typed: &str,
        build: &BuildOptions,
    ) -> Result<(Self, TestCase)> {
        let families = select::families_for_test(typed, registry, host);
        let mut project = Self::open(host, registry, &families, build, Options::default())?;
        project.starter.finish_listing()?;
        let case = select::one_test(project.found.cases.clone(), typed, registry, host)?;
        Ok((project, case))
    }
}

impl<'a> Starter<'a> {
    /// The engine that listed the tests, or else a new one.
    pub fn engine(&mut self) -> Result<Engine<'a>> {
        self.engine.take().map_or_else(|| Engine::start(self.host, self.registry, self.options.clone()), Ok)
    }

    /// For a command that runs no test in the engine that listed them. Fails if the listing tripped a guard.
    pub fn finish_listing(&mut self) -> Result<()> {
        match self.engine.take().as_ref().map(Engine::findings) {
            None | Some([]) => Ok(()),
            Some(findings) => Err(Error::new(
                ErrorClass::Tripped,
                format!("a guard tripped\n{}", report::render_findings(findings).trim_end()),
            )),
        }
    }
}

impl Lister for Starter<'_> {
    fn list(&mut self, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
        let engine = self.engine()?;
        self.engine.insert(engine).list(commands)
    }
}

/// Asks the host for its layers only if a gate needs to know.
pub fn gates(host: &Host, registry: &Registry, families: &[FamilyId], left_on: Layers) -> Result<Gates> {
    let mut all = families.iter().flat_map(|id| &registry.families[*id].requires);
    let layers = if all.any(|gate| matches!(gate, Gate::Layer(_))) {
        Rig::new(host)?.host_layers()?
    } else {
        Layers::EMPTY
    };
    Ok(Gates::new(host, layers.bitand(left_on)))
}

impl Invoked {
    pub fn load_registry(&self) -> Result<Registry> {
        Registry::load(&self.host, self.registry.as_deref(), &crate::kinds::syntaxes())
    }

    /// How the user calls this program.
    pub fn command(&self) -> &'static str {
        if self.host.exe.ends_with("xtask") { "cargo xtask" } else { "tripline" }
    }

    pub fn terminal_options(&self, build: &BuildOptions) -> TerminalOptions {
        let registry =
            self.registry.iter().flat_map(|path| ["--registry".to_owned(), path.display().to_string()]);
        let rerun_flags = registry.chain(build.flags()).collect();
        TerminalOptions {
            progress: true,
            command: self.command().to_owned(),
            rerun_flags,
            quiet_passes: false,
        }
    }
}
