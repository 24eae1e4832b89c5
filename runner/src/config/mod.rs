//! The registry, `families.toml`: its working types. Everything here has passed validation.

mod diagnostic;
mod family;
mod gate_syntax;
mod lane;
mod load;
mod parse;
#[cfg(test)]
mod tests;
mod values;
mod version;
mod wire;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::diagnostic::RegistrySource;
pub use self::version::RegistryVersion;
pub use self::wire::schema;
use crate::base::error::{Error, Result};
use crate::base::text::suggest;
use crate::model::{FamilyId, Guard, Layer, Layers, Mechanism, Network, Tool};

pub const FILE_NAME: &str = "families.toml";
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Default)]
pub struct Registry {
    pub version: RegistryVersion,
    pub path: PathBuf,
    /// The directory that paths are relative to, with symlinks resolved.
    pub root: PathBuf,
    pub discover: Vec<Pattern>,
    /// The `[env]` that each family's own is put on top of.
    pub env: EnvRules,
    pub protect: Protect,
    /// In the file's order.
    pub families: Vec<Family>,
    pub lanes: Vec<Lane>,
    /// Files whose change selects no test.
    pub changed_ignore: Vec<Pattern>,
    /// Of the file's text, whatever its line endings and byte order mark.
    pub digest: String,
}

impl Registry {
    /// `families.toml:LINE`
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.file_name().unwrap_or(FILE_NAME.as_ref()).display())
    }

    /// The family that a command line names.
    pub fn family_named(&self, name: &str) -> Result<FamilyId> {
        self.families.iter().position(|family| family.name == name).ok_or_else(|| {
            let help = if self.lanes.iter().any(|lane| lane.name == name) {
                format!("`{name}` is a lane; select it with --lane")
            } else {
                suggest(name, self.families.iter().map(|family| family.name.as_str()), "families")
            };
            Error::usage(format!("there is no family `{name}`")).help(help)
        })
    }
}

/// A glob as written, less any leading `./`, and known to compile.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    pub text: String,
    pub line: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Protect {
    pub paths: Vec<String>,
    pub unattributed: Severity,
}

#[derive(Debug, Clone)]
pub struct Family {
    pub name: String,
    pub line: usize,
    pub kind: Kind,
    /// Globs over files, or over test ids for Cargo, where none means every test.
    pub tests: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub remainder: bool,
    pub changed_by: Vec<Pattern>,
    /// Scripts: the words before the file's path, or around a `{}`. pytest, bats: the words that start the tool.
    /// A `command` family: its one test.
    pub command: Vec<String>,
    /// Words after those that tripline gives each test.
    pub args: Vec<String>,
    pub per: Granularity,
    /// pytest's `-m` expression.
    pub markers: Option<String>,
    pub cargo: CargoSelection,
    /// Lines for `/bin/sh -c`, run in the test's sandbox.
    pub setup: Option<String>,
    pub teardown: Option<String>,

    pub requires: Vec<Gate>,
    /// Shown with an unmet gate: how to meet it.
    pub install_hint: Option<String>,
    pub portable: bool,
    pub parallel: bool,
    /// The most tests of this family that run at once.
    pub jobs: Option<usize>,
    /// `None` never times out.
    pub timeout: Option<Duration>,

    /// The registry's `[env]` with the family's own on top.
    pub env: EnvRules,
    pub labs: Vec<Tool>,
    pub in_pane: bool,
    /// Globs over variable names; a leading `!` makes an exception.
    pub forbid_in_daemons: Vec<String>,
    pub expect_trip: Vec<Guard>,
    pub allow: Allow,
    pub leaks: Severity,
    pub network: Network,
    /// The layers that the family leaves on.
    pub layers: Layers,
    pub observe_by: Mechanism,
}

impl Family {
    /// A family with every default.
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            line: 0,
            kind,
            tests: Vec::new(),
            exclude: Vec::new(),
            remainder: false,
            changed_by: Vec::new(),
            command: Vec::new(),
            args: Vec::new(),
            per: Granularity::Test,
            markers: None,
            cargo: CargoSelection::default(),
            setup: None,
            teardown: None,
            requires: Vec::new(),
            install_hint: None,
            portable: true,
            parallel: kind == Kind::Cargo,
            jobs: None,
            timeout: Some(DEFAULT_TIMEOUT),
            env: EnvRules::default(),
            labs: Vec::new(),
            in_pane: false,
            forbid_in_daemons: Vec::new(),
            expect_trip: Vec::new(),
            allow: Allow::default(),
            leaks: Severity::Warn,
            network: Network::Guarded,
            layers: Layers::ALL,
            observe_by: Mechanism::Notify,
        }
    }

    /// What the family requires, and the tool of each lab that no gate names.
    pub fn gates(&self) -> Vec<Gate> {
        let is_required = |tool: &str| {
            self.requires.iter().any(|gate| matches!(gate, Gate::Program { name, .. } if name == tool))
        };
        let tools = self.labs.iter().map(|tool| tool.name()).filter(|tool| !is_required(tool));
        let implied = tools.map(|tool| Gate::Program { name: tool.to_owned(), bounds: Vec::new() });
        self.requires.iter().cloned().chain(implied).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Script,
    Cargo,
    Pytest,
    Bats,
    /// One test, named after the family, that runs `command`.
    Command,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Script => "script",
            Self::Cargo => "cargo",
            Self::Pytest => "pytest",
            Self::Bats => "bats",
            Self::Command => "command",
        }
    }

    /// Whether `tests` and `exclude` are globs over files.
    pub fn takes_files(self) -> bool {
        matches!(self, Self::Script | Self::Pytest | Self::Bats)
    }
}

/// How much of a pytest or bats file shares one sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Granularity {
    #[default]
    Test,
    File,
}

/// Which Cargo tests a family builds and takes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CargoSelection {
    /// A `Cargo.toml` other than the one beside the registry.
    pub manifest: Option<String>,
    /// Globs over package names; none means all.
    pub packages: Vec<Pattern>,
    /// `lib`, `doc`, or `bin:`, `test:`, `example:` or `bench:` and a glob; none means all.
    pub targets: Vec<Pattern>,
    pub features: Vec<String>,
    pub all_features: bool,
    pub no_default_features: bool,
    pub profile: Option<String>,
    /// Also run tests marked `#[ignore]`.
    pub run_ignored: bool,
}

/// Something that a family needs of the machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gate {
    /// A program on PATH, whose version meets every bound.
    Program { name: String, bounds: Vec<VersionBound> },
    /// A variable that is set, to this value if one is given. Tests of the family get it.
    Variable { name: String, value: Option<String> },
    /// One of these operating systems.
    Os(Vec<String>),
    /// A layer that the host has.
    Layer(Layer),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionBound {
    pub operator: BoundOperator,
    pub version: Vec<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BoundOperator {
    Below,
    AtMost,
    Exactly,
    AtLeast,
    Above,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EnvRules {
    /// Globs over the names of the caller's variables.
    pub pass: Vec<String>,
    pub set: BTreeMap<String, String>,
}

/// What a family may reach outside its sandbox, as the registry spells it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// Loopback ports.
    pub ports: Vec<u16>,
    /// Socket paths or globs; `@name` is an abstract socket.
    pub sockets: Vec<String>,
    /// Paths or globs; a folder includes what is in it.
    pub write: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warn,
    #[default]
    Fail,
}

#[derive(Debug, Clone)]
pub struct Lane {
    pub name: String,
    pub line: usize,
    pub families: Vec<FamilyId>,
    pub parallel: bool,
    /// It says `parallel = false`. Without the key, each family runs as it would alone.
    pub serial: bool,
    pub portable: bool,
    pub required: bool,
    /// 1 for a lane that is not split.
    pub shards: usize,
    pub require_layers: Layers,
}
