//! The registry as it is written, less the keys of each kind. serde fills these types, and nothing here is validated.
//!
//! The doc comments in this file are published: they become the descriptions in the registry's JSON schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::in_pane::WrittenInPane;
use super::unattributed::UnattributedValue;
use super::values::{ListValue, Located, NamedEntries, ScalarValue};
use super::{NEWEST_VERSION, Severity};
use crate::model::{Guard, Layer, Mechanism, Network, Tool};

/// Tripline's registry: which tests there are, what they need, and where they run.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, expecting = "a table")]
#[schemars(title = "families.toml")]
pub struct RegistryFile {
    /// The version of the file's format.
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = NEWEST_VERSION))]
    _version: u32,
    /// Globs over files. Each match must belong to exactly one family.
    pub discover: Option<ListValue<String>>,
    /// Globs over files whose change selects no test under `--changed`.
    pub changed_ignore: Option<ListValue<String>>,
    /// The variables of every test.
    pub env: Option<EnvTable>,
    /// What is compared before and after a run.
    pub protect: Option<ProtectTable>,
    /// Other live things that must stay unchanged, by name.
    pub session: Option<NamedEntries<SessionTable>>,
    /// Groups of tests that have the same needs, by name.
    pub family: Option<NamedEntries<FamilyTable>>,
    /// Settings for single tests. A later entry wins.
    #[serde(rename = "override")]
    pub overrides: Option<Vec<Located<OverrideTable>>>,
    /// Groups of families that run as one CI job, by name.
    pub lane: Option<NamedEntries<LaneTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `pass` or `set`")]
#[schemars(rename = "Env")]
pub struct EnvTable {
    /// Globs over the names of the caller's variables to keep, beyond the built-in allow-list.
    pub pass: Option<ListValue<String>>,
    /// Variables to set. `${NAME}` is the variable as the test has it; under `version = 1` it is plain text.
    pub set: Option<NamedEntries<Located<ScalarValue>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `paths`, `secrets` or `unattributed`")]
#[schemars(rename = "Protect")]
pub struct ProtectTable {
    /// Files and folders to compare, beyond the built-in configuration files.
    pub paths: Option<ListValue<String>>,
    /// Files and folders to hide from tests, beyond the built-in list.
    pub secrets: Option<ListValue<String>>,
    /// What becomes of a change that this host cannot trace to, or away from, the tests: for all guards, or for
    /// each. Default: fail.
    pub unattributed: Option<UnattributedValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a name: [session.NAME]")]
#[schemars(rename = "Session")]
pub struct SessionTable {
    /// A line for `/bin/sh -c`, run outside any sandbox before and after the tests. Its output is compared.
    #[schemars(required)]
    pub probe: Option<Located<String>>,
    /// Paths or globs of its sockets, which are guarded as those of a live tmux are.
    pub sockets: Option<ListValue<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, expecting = "a table with a name: [family.NAME]")]
#[schemars(rename = "Family")]
pub struct FamilyTable {
    /// How tests are listed and run. Default: script.
    pub kind: Option<Located<KindName>>,
    /// Globs over files, or for Cargo over test ids.
    pub tests: Option<ListValue<String>>,
    /// Globs that take tests out again.
    pub exclude: Option<ListValue<String>>,
    /// Take only the tests that no other family claims.
    pub remainder: Option<Located<bool>>,
    /// Globs over the files whose change selects this family under `--changed`.
    pub changed_by: Option<ListValue<String>>,
    /// Words after those that tripline gives each test.
    pub args: Option<ListValue<String>>,
    /// A line for `/bin/sh -c`, run in each test's sandbox before the test.
    pub setup: Option<Located<String>>,
    /// A line for `/bin/sh -c`, run in each test's sandbox after the test, even one that failed.
    pub teardown: Option<Located<String>>,
    /// A line for `/bin/sh -c`, run once before the family's tests, with your real environment. It hands them
    /// variables by appending NAME=value lines to the file `$TRIPLINE_ENV`.
    pub before: Option<Located<String>>,
    /// A line for `/bin/sh -c`, run once after the tests, also after a failure or an interrupt.
    pub after: Option<Located<String>>,
    /// How often a test that failed runs again. Default: 0.
    pub retries: Option<u32>,
    /// Whether `--cached` may leave its tests out. Default: true.
    pub cache: Option<Located<bool>>,

    /// Gates, such as "herdr >=0.8", "env:NAME", "os:linux" or "layer:observer". An unmet one skips the family.
    pub requires: Option<ListValue<String>>,
    /// Shown with an unmet gate: how to meet it.
    pub install_hint: Option<Located<String>>,
    /// Whether the family runs on any machine. Default: true, unless it has `requires` or `labs`.
    pub portable: Option<bool>,
    /// Whether its tests may run beside others. Default: false, and true for Cargo.
    pub parallel: Option<bool>,
    /// The most tests of this family that run at once.
    pub jobs: Option<Located<usize>>,
    /// A name. Its tests never overlap others with this lock, in any run by this user.
    pub lock: Option<Located<String>>,
    /// The time limit of each test, such as "90s" or "1h 30m", or "none". Default: 10 minutes.
    pub timeout: Option<Located<ScalarValue>>,

    /// Variables, on top of the registry's `[env]`.
    pub env: Option<EnvTable>,
    /// Tools for which each test gets a stand-in default session and a lab session.
    pub labs: Option<ListValue<Tool>>,
    /// Give each test the variables of a pane of the stand-in session. With "named", herdr's stand-in is a named
    /// session. Default: true.
    pub in_pane: Option<Located<WrittenInPane>>,
    /// Globs over variable names that no daemon may start with. A leading `!` makes an exception.
    pub forbid_in_daemons: Option<ListValue<String>>,
    /// A test passes only if these guards fire, and no others.
    pub expect_trip: Option<ListValue<Guard>>,
    /// What tests may reach outside their sandbox.
    pub allow: Option<AllowTable>,
    /// Files and folders of the real home, such as "~/.cache/myapp", that appear read-only in each test's.
    pub share: Option<ListValue<String>>,
    /// What becomes of a test that leaves a process running. Default: warn.
    pub leaks: Option<Located<Severity>>,
    /// Which servers a test may reach. Default: guarded.
    pub network: Option<Located<Network>>,
    /// Switches layers off, as in `{ observer = false }`.
    pub layers: Option<LayersTable>,
    /// Without the observer, put shims first on PATH that keep session tools from live sessions. Default: true.
    pub shims: Option<bool>,
    /// How the observer stops a test's calls to look at them. Default: notify.
    pub observe_by: Option<Located<Mechanism>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [[override]]")]
#[schemars(rename = "Override")]
pub struct OverrideTable {
    /// Which tests, as for `-k`: parts of ids, joined by `and`, `or`, `not` and brackets.
    #[serde(rename = "match")]
    #[schemars(required)]
    pub expression: Option<Located<String>>,
    /// The time limit of each of these tests, such as "90s", or "none".
    pub timeout: Option<Located<ScalarValue>>,
    /// How often one that failed runs again.
    pub retries: Option<u32>,
    /// A name. These tests hold this lock as well as their family's.
    pub lock: Option<Located<String>>,
    /// Variables, on top of the family's.
    pub env: Option<EnvTable>,
    /// What these tests may reach, beyond what their family may.
    pub allow: Option<AllowTable>,
    /// A reason. The tests run, and their failures and timeouts fail no run. A trip still does.
    pub quarantine: Option<Located<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `hosts`, `ports`, `read`, `sockets` or `write`")]
#[schemars(rename = "Allow")]
pub struct AllowTable {
    /// Names, addresses or ranges of them, each with or without ports: "example.org:443", "10.0.0.0/8".
    pub hosts: Option<ListValue<String>>,
    /// Loopback ports, or ranges such as "32768-60999".
    pub ports: Option<ListValue<WrittenPorts>>,
    /// Paths or globs of secrets that stay readable.
    pub read: Option<ListValue<String>>,
    /// Socket paths or globs; `@name` is an abstract socket.
    pub sockets: Option<ListValue<String>>,
    /// Paths or globs; a folder includes what is in it.
    pub write: Option<ListValue<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { observer = false }")]
#[schemars(rename = "Layers")]
pub struct LayersTable {
    /// A private /tmp, and no outside processes.
    pub namespaces: Option<bool>,
    /// Prevents writes outside the sandbox.
    pub landlock: Option<bool>,
    /// Names the test that tried to get out.
    pub observer: Option<bool>,
    /// Blocks on macOS, where it has never been run.
    pub seatbelt: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, expecting = "a table with a name: [lane.NAME]")]
#[schemars(rename = "Lane")]
pub struct LaneTable {
    /// The names of its families.
    pub families: Option<ListValue<String>>,
    /// True: hold only parallel families. False: run one test at a time. Default: as each family says.
    pub parallel: Option<bool>,
    /// Hold only portable families. Default: true.
    pub portable: Option<bool>,
    /// A skip fails a run of this `--lane`.
    pub required: Option<bool>,
    /// Split the lane into NAME-1ofN to NAME-NofN, balanced on measured time.
    pub shards: Option<Located<usize>>,
    /// A run of this `--lane` fails on a host that lacks one of these layers.
    pub require_layers: Option<ListValue<Layer>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Kind")]
pub struct KindName(pub String);

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(rename = "Ports", extend("type" = ["integer", "string"], "minimum" = 1, "maximum" = 65535))]
pub struct WrittenPorts(pub ScalarValue);
