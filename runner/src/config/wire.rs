//! The registry as it is written. The comments on fields become the schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{At, List, Named, Scalar};
use super::{Granularity, Kind, Severity};
use crate::model::{Guard, Layer, Mechanism, Network, Tool};

pub const VERSION: i64 = 1;

/// The JSON schema of `families.toml`, for editors.
pub fn schema() -> schemars::Schema {
    // Draft 7 is the newest that TOML editors read.
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<File>()
}

/// Tripline's registry: which tests there are, what they need, and where they run.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, expecting = "a table")]
#[schemars(title = "families.toml")]
pub struct File {
    /// The version of the file's format.
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = VERSION))]
    _version: u32,
    /// Globs over files. Each match must belong to exactly one family.
    pub discover: Option<List<String>>,
    /// Globs over files whose change selects no test under `--changed`.
    pub changed_ignore: Option<List<String>>,
    /// The variables of every test.
    pub env: Option<Env>,
    /// What is compared before and after a run.
    pub protect: Option<Protect>,
    /// Groups of tests that have the same needs, by name.
    pub family: Option<Named<Family>>,
    /// Groups of families that run as one CI job, by name.
    pub lane: Option<Named<Lane>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `pass` or `set`")]
pub struct Env {
    /// Globs over the names of the caller's variables to keep, beyond the built-in allow-list.
    pub pass: Option<List<String>>,
    /// Variables to set.
    pub set: Option<Named<At<Scalar>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `paths` or `unattributed`")]
pub struct Protect {
    /// Files and folders to compare, beyond the built-in configuration files.
    pub paths: Option<List<String>>,
    /// What becomes of a change that this host cannot trace to, or away from, the tests. Default: fail.
    pub unattributed: Option<Severity>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, expecting = "a table with a name: [family.NAME]")]
pub struct Family {
    /// How tests are listed and run. Default: script.
    pub kind: Option<Kind>,
    /// Globs over files, or for Cargo over test ids.
    pub tests: Option<List<String>>,
    /// Globs that take tests out again.
    pub exclude: Option<List<String>>,
    /// Take only the tests that no other family claims.
    pub remainder: Option<At<bool>>,
    /// Globs over the files whose change selects this family under `--changed`.
    pub changed_by: Option<List<String>>,
    /// The words that start a script, pytest or bats; or the one test of a `command` family.
    pub command: Option<List<String>>,
    /// The words before a script's path, or around a `{}`. Another spelling of `command`.
    pub interpreter: Option<List<String>>,
    /// Words after those that tripline gives each test.
    pub args: Option<List<String>>,
    /// pytest, bats: what gets a sandbox of its own. Default: test.
    pub per: Option<At<Granularity>>,
    /// pytest: an expression for `-m`.
    pub markers: Option<At<String>>,
    /// A line for `/bin/sh -c`, run in each test's sandbox before the test.
    pub setup: Option<At<String>>,
    /// A line for `/bin/sh -c`, run in each test's sandbox after the test, even one that failed.
    pub teardown: Option<At<String>>,

    /// Cargo: a `Cargo.toml` other than the one beside the registry.
    pub manifest: Option<At<String>>,
    /// Cargo: globs over package names. A leading `!` leaves some out. Default: all.
    pub packages: Option<List<String>>,
    /// Cargo: `lib`, `doc`, or `bin:`, `test:`, `example:` or `bench:` and a glob. A leading `!` leaves some out.
    /// Default: all.
    pub targets: Option<List<String>>,
    /// Cargo: features to build with.
    pub features: Option<List<String>>,
    /// Cargo: build with every feature.
    pub all_features: Option<At<bool>>,
    /// Cargo: build without the default features.
    pub no_default_features: Option<At<bool>>,
    /// Cargo: the profile to build with.
    pub profile: Option<At<String>>,
    /// Cargo: also run tests marked `#[ignore]`.
    pub run_ignored: Option<At<bool>>,

    /// Gates, such as "herdr >=0.8", "env:NAME", "os:linux" or "layer:observer". An unmet one skips the family.
    pub requires: Option<List<String>>,
    /// Shown with an unmet gate: how to meet it.
    pub install_hint: Option<At<String>>,
    /// Whether the family runs on any machine. Default: true, unless it has `requires` or `labs`.
    pub portable: Option<bool>,
    /// Whether its tests may run beside others. Default: false, and true for Cargo.
    pub parallel: Option<bool>,
    /// The most tests of this family that run at once.
    pub jobs: Option<At<usize>>,
    /// The time limit of each test, such as "90s" or "1h 30m", or "none". Default: 10 minutes.
    pub timeout: Option<At<Scalar>>,

    /// Variables, on top of the registry's `[env]`.
    pub env: Option<Env>,
    /// Tools for which each test gets a stand-in default session and a lab session.
    pub labs: Option<List<Tool>>,
    /// Give each test the variables of a pane of the stand-in session.
    pub in_pane: Option<At<bool>>,
    /// Globs over variable names that no daemon may start with. A leading `!` makes an exception.
    pub forbid_in_daemons: Option<List<String>>,
    /// A test passes only if these guards fire, and no others.
    pub expect_trip: Option<List<Guard>>,
    /// What tests may reach outside their sandbox.
    pub allow: Option<Allow>,
    /// What becomes of a test that leaves a process running. Default: warn.
    pub leaks: Option<At<Severity>>,
    /// Which servers a test may reach. Default: guarded.
    pub network: Option<At<Network>>,
    /// Switches layers off, as in `{ observer = false }`.
    pub layers: Option<Layers>,
    /// How the observer stops a test's calls to look at them. Default: notify.
    pub observe_by: Option<At<Mechanism>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `ports`, `sockets` or `write`")]
pub struct Allow {
    /// Loopback ports.
    pub ports: Option<List<u16>>,
    /// Socket paths or globs; `@name` is an abstract socket.
    pub sockets: Option<List<String>>,
    /// Paths or globs; a folder includes what is in it.
    pub write: Option<List<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { observer = false }")]
pub struct Layers {
    /// A private /tmp, and no outside processes.
    pub namespaces: Option<bool>,
    /// Prevents writes outside the sandbox.
    pub landlock: Option<bool>,
    /// Names the test that tried to get out.
    pub observer: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, expecting = "a table with a name: [lane.NAME]")]
pub struct Lane {
    /// The names of its families.
    pub families: Option<List<String>>,
    /// True: hold only parallel families. False: run one test at a time. Default: as each family says.
    pub parallel: Option<bool>,
    /// Hold only portable families. Default: true.
    pub portable: Option<bool>,
    /// A skip fails a run of this `--lane`.
    pub required: Option<bool>,
    /// Split the lane into NAME-1ofN to NAME-NofN, balanced on measured time.
    pub shards: Option<At<usize>>,
    /// A run of this `--lane` fails on a host that lacks one of these layers.
    pub require_layers: Option<List<Layer>>,
}
