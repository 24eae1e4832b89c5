//! The part of the JSON report that says where, when and on what code a run took place. The rules of `wire` hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::CoverageFigures;
use crate::select::SelectionStamp;

impl From<SelectionStamp> for PlanStamp {
    fn from(SelectionStamp { digest, all_lanes, lanes, whole_families }: SelectionStamp) -> Self {
        let lanes = lanes.into_iter().map(|lane| LaneStamp {
            name: lane.name,
            families: lane.families,
            shards: lane.shards,
            of: lane.of,
            digest: lane.digest,
            narrowed: lane.narrowed,
        });
        Self { digest, all_lanes, lanes: lanes.collect(), whole_families }
    }
}

/// Where and when one `tripline test` ran.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    pub id: String,
    /// Milliseconds since 1970, UTC.
    pub started_unix_ms: u64,
    pub duration_ms: u64,
    pub jobs: usize,
    /// The name of the project's folder. The reports of older releases do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The command line, with secrets left out. The reports of older releases do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The gated programs that were asked for their versions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolVersion>,
    /// The commit that was checked out.
    pub commit: Option<String>,
    /// How the code differed from that commit as the run began. The reports of older releases do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edits: Option<Edits>,
    /// How many other files were neither tracked nor ignored. The reports of older releases do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untracked_files: Option<usize>,
    /// The code coverage that `merge` must add up before a floor can apply. The reports of older releases do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Vec<PartialCoverage>>,
    /// The signal that interrupted the run.
    pub signal: Option<i32>,
    pub plan: PlanStamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolVersion {
    pub name: String,
    /// The line in which it gave its version. This is empty if it gave none.
    pub printed: String,
}

/// The tracked files that differ from a commit, and the untracked files that tests take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edits {
    pub files: usize,
    /// A digest of their names and contents.
    pub digest: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartialCoverage {
    /// The families whose tests make one figure.
    pub families: Vec<String>,
    /// The file that configures their runner.
    pub configuration: String,
    pub figures: CoverageFigures,
}

impl Run {
    /// The lanes or shards that ran, or else the run's id.
    pub fn title(&self) -> String {
        let shards: Vec<String> = self.plan.lanes.iter().flat_map(LaneStamp::shard_names).collect();
        if shards.is_empty() { format!("run {}", self.id) } else { shards.join(", ") }
    }
}

/// What `merge` needs in order to tell that reports belong together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanStamp {
    /// A digest of the registry and the timings, equal for all lanes of one plan.
    pub digest: String,
    /// Every lane of the registry, a sharded lane as its shards.
    pub all_lanes: Vec<String>,
    /// The lanes or shards that were asked for.
    pub lanes: Vec<LaneStamp>,
    /// The families of which no test was left out.
    pub whole_families: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LaneStamp {
    /// The lane's name, without a shard suffix.
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub families: Vec<String>,
    /// The shards that ran, counted from 1.
    pub shards: Vec<usize>,
    /// How many shards the lane has.
    pub of: usize,
    /// A digest of the whole lane's tests and their shards, equal for all shards of one plan.
    pub digest: String,
    /// Whether other selectors left out some of these shards' tests.
    pub narrowed: bool,
}

impl LaneStamp {
    /// The shards that ran, as `--lane` spells them.
    pub fn shard_names(&self) -> impl Iterator<Item = String> {
        self.shards.iter().map(|shard| self.shard_name(*shard))
    }

    pub fn shard_name(&self, shard: usize) -> String {
        if self.of == 1 { self.name.clone() } else { format!("{}-{shard}of{}", self.name, self.of) }
    }
}
