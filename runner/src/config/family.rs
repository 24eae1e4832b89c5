//! A family: a group of tests that share their settings.
//!
//! A [`Family`] is the one place that says how its tests run. It is filled in three steps, each taken once:
//!
//! 1. `family_table.rs` reads its table in the registry, and fills in the defaults.
//! 2. `flags.rs` applies the command line.
//! 3. Its `before` line runs, and what that leaves is recorded in [`Family::before_output`].
//!
//! Everything else only reads it. Keys that belong to one kind of test are in [`Family::settings`]. A test that an
//! `[[override]]` matches gets a copy with that on top, from `overrides.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gate, KindSettings, KindSyntax, Pattern};
use crate::model::variables::NameSet;
use crate::model::{
    BeforeOutput, Guard, HostRule, InPane, Layer, Layers, Mechanism, Network, PortRange, Tool,
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone)]
pub struct Family {
    pub name: String,
    /// The line of the registry on which its table starts.
    pub line: usize,
    pub kind: &'static KindSyntax,
    pub settings: KindSettings,
    /// Globs over files or over test ids, as the kind says.
    pub tests: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    /// Whether the family takes only the tests that no other family claims.
    pub remainder: bool,
    pub changed_by: Vec<Pattern>,
    /// Words after those that tripline gives each test.
    pub args: Vec<String>,
    /// Lines for `/bin/sh -c`, run in the test's sandbox.
    pub setup: Option<String>,
    pub teardown: Option<String>,
    /// Lines for `/bin/sh -c`, run once a run with the caller's rights.
    pub before: Option<String>,
    pub after: Option<String>,
    /// Empty until `before` has run. It is a cell because other code already borrows the registry by then.
    pub before_output: OnceLock<BeforeOutput>,
    /// How often a test that failed runs again.
    pub retries: u32,
    /// Whether `--cached` may leave its tests out.
    pub cache: bool,

    pub requires: Vec<Gate>,
    /// Shown with an unmet gate: how to meet it.
    pub install_hint: Option<String>,
    pub portable: bool,
    pub parallel: bool,
    /// The most tests of this family that run at once.
    pub jobs: Option<usize>,
    /// The names of the locks that each of its tests holds.
    pub locks: BTreeSet<String>,
    /// `None` never times out.
    pub timeout: Option<Duration>,

    /// The registry's `[env]` with the family's own on top.
    pub env: EnvRules,
    pub labs: Vec<Tool>,
    /// Whether tests start with the variables of a pane of the stand-in.
    pub in_pane: InPane,
    /// Globs over variable names; a leading `!` makes an exception.
    pub forbid_in_daemons: Vec<String>,
    /// A test passes only if these guards fire, and no others.
    pub expect_trip: Vec<Guard>,
    pub allow: Allow,
    /// Paths of the real home, relative to it, that each sandbox's HOME links to.
    pub share: Vec<PathBuf>,
    pub leaks: Severity,
    pub network: Network,
    /// The layers that the family asks for. The host or a flag may take some away.
    pub layers: Layers,
    pub shims: bool,
    pub observe_by: Mechanism,
}

impl Family {
    /// Whether it has a `before` line that has not run yet.
    pub fn awaits_before(&self) -> bool {
        self.before.is_some() && self.before_output.get().is_none()
    }

    /// Whether each test gets something of its own that a shared process would keep, or is judged by a comparison.
    pub fn keeps_tests_apart(&self) -> bool {
        self.setup.is_some()
            || self.teardown.is_some()
            || !self.labs.is_empty()
            || self.network == Network::Private
            || !self.expect_trip.is_empty()
    }

    pub fn has_file_globs(&self) -> bool {
        self.kind.takes_files() && !self.tests.is_empty()
    }

    /// Whether only a listing can tell which files are the family's.
    pub fn has_files_without_globs(&self) -> bool {
        self.kind.takes_files() && self.tests.is_empty()
    }

    /// A family with every default.
    pub fn new(name: &str, kind: &'static KindSyntax, settings: KindSettings) -> Self {
        Self {
            name: name.to_owned(),
            line: 0,
            kind,
            settings,
            tests: Vec::new(),
            exclude: Vec::new(),
            remainder: false,
            changed_by: Vec::new(),
            args: Vec::new(),
            setup: None,
            teardown: None,
            before: None,
            after: None,
            before_output: OnceLock::new(),
            retries: 0,
            cache: true,
            requires: Vec::new(),
            install_hint: None,
            portable: true,
            parallel: kind.is_parallel_by_default,
            jobs: None,
            locks: BTreeSet::new(),
            timeout: Some(DEFAULT_TIMEOUT),
            env: EnvRules::default(),
            labs: Vec::new(),
            in_pane: InPane::No,
            forbid_in_daemons: Vec::new(),
            expect_trip: Vec::new(),
            allow: Allow::default(),
            share: Vec::new(),
            leaks: Severity::Warn,
            network: Network::Guarded,
            layers: Layer::on_by_default(),
            shims: true,
            observe_by: Mechanism::Notify,
        }
    }

    /// Whether it has a `before` or an `after`.
    pub fn has_steps(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }

    /// What the family requires, and the tool of each lab that no gate names.
    pub fn gates(&self) -> Vec<Gate> {
        let mut gates = self.requires.clone();
        for tool in &self.labs {
            if !self.requires_program(tool.name()) {
                gates.push(Gate::Program { name: tool.name().to_owned(), bounds: Vec::new() });
            }
        }
        gates
    }

    fn requires_program(&self, program: &str) -> bool {
        self.requires.iter().any(|gate| matches!(gate, Gate::Program { name, .. } if name == program))
    }
}

/// The variables that a family asks for, beyond those that every test gets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EnvRules {
    /// Globs over the names of the caller's variables.
    pub pass: Vec<String>,
    /// The values are [templates](crate::model::template) that are known to expand.
    pub set: BTreeMap<String, String>,
    /// From `--env NAME=VALUE`. The values are plain text, and no name is also in `set`.
    pub from_flags: BTreeMap<String, String>,
}

impl EnvRules {
    /// Lays a later table on top. Its `pass` adds to this one's, and its `set` replaces values of the same name.
    pub(super) fn add(&mut self, later: &Self) {
        // In one list a full name outranks an exception, and an exception a glob. So what `later` contradicts must go.
        let withheld =
            Vec::from_iter(later.pass.iter().filter_map(|glob| glob.strip_prefix('!')).map(String::from));
        if !withheld.is_empty() {
            let withheld = NameSet::new(&withheld).unwrap_or_default();
            self.pass.retain(|glob| !is_full_name(glob) || !withheld.contains(glob.as_ref()));
        }
        self.pass.retain(|glob| !later.pass.iter().any(|passed| glob.strip_prefix('!') == Some(passed)));
        self.pass.extend_from_slice(&later.pass);
        self.set.extend(later.set.clone());
    }
}

/// Whether an item of `env.pass` is neither a glob nor an exception.
fn is_full_name(item: &str) -> bool {
    !item.contains(['!', '*', '?', '[', '{'])
}

/// What a family may reach outside its sandbox, as the registry spells it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Allow {
    /// Loopback ports.
    pub ports: Vec<PortRange>,
    pub hosts: Vec<HostRule>,
    /// Paths or globs of secrets.
    pub read: Vec<String>,
    /// Socket paths or globs; `@name` is an abstract socket.
    pub sockets: Vec<String>,
    /// Paths or globs; a folder includes what is in it.
    pub write: Vec<String>,
}

impl Allow {
    pub(super) fn add(&mut self, more: &Self) {
        add_new(&mut self.ports, &more.ports);
        add_new(&mut self.hosts, &more.hosts);
        add_new(&mut self.read, &more.read);
        add_new(&mut self.sockets, &more.sockets);
        add_new(&mut self.write, &more.write);
    }

    /// Whether it names something that no private network reaches.
    pub fn needs_outside_network(&self) -> bool {
        !self.ports.is_empty()
            || !self.hosts.is_empty()
            || self.sockets.iter().any(|name| name.starts_with('@'))
    }
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warn,
    #[default]
    Fail,
}
