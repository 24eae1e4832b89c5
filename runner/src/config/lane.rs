//! Lanes, read from `[lane.NAME]` tables, and the names of their shards.

use super::diagnostic::RegistrySource;
use super::values::{Located, NamedEntries, entries, items, value_or};
use super::{Family, wire};
use crate::base::error::Result;
use crate::base::text::suggest;
use crate::model::{FamilyId, Layers};

/// The most jobs that a GitHub matrix may have.
const MOST_SHARDS: usize = 256;

/// A group of families that run as one CI job, or as several if the lane is split into shards.
#[derive(Debug, Clone)]
pub struct Lane {
    pub name: String,
    pub line: usize,
    pub families: Vec<FamilyId>,
    /// The lane says `parallel = true`, so it holds only parallel families.
    pub parallel: bool,
    /// The lane says `parallel = false`. Without the key, each family runs as it would alone.
    pub serial: bool,
    pub portable: bool,
    /// Whether a skip fails a run of this lane.
    pub required: bool,
    /// How many shards the lane has, which is 1 if it is not split.
    pub shards: usize,
    pub require_layers: Layers,
}

impl Lane {
    /// The name of a shard, counted from 1. A lane that is not split has only its own name.
    pub fn shard_name(&self, shard: usize) -> String {
        match self.shards {
            1 => self.name.clone(),
            shards => format!("{}-{shard}of{shards}", self.name),
        }
    }

    /// Reads K and N from a name of the form `LANE-KofN`, whether or not this lane has that shard.
    pub fn shard_in(&self, name: &str) -> Option<(usize, usize)> {
        let (shard, of) = name.strip_prefix(&self.name)?.strip_prefix('-')?.split_once("of")?;
        Some((shard.parse().ok()?, of.parse().ok()?))
    }
}

pub fn build_all(
    source: &RegistrySource,
    tables: &Option<NamedEntries<wire::LaneTable>>,
    families: &[Family],
) -> Result<Vec<Lane>> {
    let mut lanes = Vec::new();
    for (name, table) in entries(tables) {
        lanes.push(build(source, name, table, families)?);
    }
    for (name, _) in entries(tables) {
        if let Some(split) = lanes.iter().find(|lane| lane.shards > 1 && lane.shard_in(name).is_some()) {
            let why = format!("lane `{}` is named like a shard of lane `{}`", name.value, split.name);
            return Err(source.error(&name.span, why).help("rename one of them"));
        }
    }
    Ok(lanes)
}

fn build(
    source: &RegistrySource,
    name: &Located<String>,
    table: &wire::LaneTable,
    families: &[Family],
) -> Result<Lane> {
    if let Some(shards) = &table.shards
        && !(1..=MOST_SHARDS).contains(&shards.value)
    {
        let error = source.error(&shards.span, format!("`shards` must be from 1 to {MOST_SHARDS}"));
        return Err(error.help("remove it for a lane that is not split"));
    }
    let mut lane = Lane {
        name: source.name(name)?,
        line: source.line(&name.span),
        families: Vec::new(),
        parallel: table.parallel.unwrap_or(false),
        serial: table.parallel == Some(false),
        portable: table.portable.unwrap_or(true),
        required: table.required.unwrap_or(false),
        shards: value_or(&table.shards, 1),
        require_layers: items(&table.require_layers).map(|layer| layer.value).collect(),
    };
    for member in items(&table.families) {
        lane.families.push(find_member(source, &lane, member, families)?);
    }
    if lane.families.is_empty() {
        let error = source.error(&name.span, format!("lane `{}` has no `families`", lane.name));
        return Err(error.help("name them, as in families = [\"unit\"]"));
    }
    Ok(lane)
}

/// Finds the family that a lane names, and checks that it may be in that lane.
fn find_member(
    source: &RegistrySource,
    lane: &Lane,
    member: &Located<String>,
    families: &[Family],
) -> Result<FamilyId> {
    let name = &member.value;
    let lane_name = &lane.name;
    let refuse = |why: String, help: &str| Err(source.error(&member.span, why).help(help));
    let Some(id) = families.iter().position(|family| family.name == *name) else {
        let help = suggest(name, families.iter().map(|family| family.name.as_str()), "families");
        return refuse(format!("lane `{lane_name}` names `{name}`, which is not a family"), &help);
    };
    if lane.families.contains(&id) {
        return refuse(format!("lane `{lane_name}` names `{name}` twice"), "remove one");
    }
    if lane.portable && !families[id].portable {
        return refuse(
            format!("family `{name}` is not portable, but lane `{lane_name}` is"),
            "move it to a lane with portable = false; `requires` and `labs` make a family non-portable",
        );
    }
    if lane.parallel && !families[id].parallel {
        return refuse(
            format!("family `{name}` is serial, but lane `{lane_name}` is parallel"),
            "move it to another lane, or give it parallel = true if `tripline prove` agrees",
        );
    }
    Ok(id)
}
