//! Adds up the code coverage of runs that each had only some tests of a suite, and applies the suite's floor.

use std::collections::{BTreeMap, HashSet};

use crate::base::error::exit;
use crate::base::text::listed;
use crate::model::CoverageFigures;
use crate::report::{Problem, Report};

pub fn no_floor_note(family: &str) -> String {
    format!("no floor applied to the coverage of `{family}`, as only some tests ran")
}

/// The shards of `merged` must have been checked for completeness.
pub fn apply_floors(merged: &mut Report) {
    let mut whole_families = HashSet::new();
    let mut suites: BTreeMap<(&[String], &str), CoverageFigures> = BTreeMap::new();
    for run in &merged.runs {
        // The run of an older release has kept no figures, so its tests would seem to cover nothing.
        let Some(parts) = &run.coverage else { return };
        whole_families.extend(&run.plan.whole_families);
        whole_families
            .extend(run.plan.lanes.iter().filter(|lane| !lane.narrowed).flat_map(|lane| &lane.families));
        for part in parts {
            let sum =
                suites.entry((&part.families, &part.configuration)).or_insert_with(|| part.figures.clone());
            sum.add(&part.figures);
        }
    }
    for ((families, _), sum) in suites {
        if !families.iter().all(|family| whole_families.contains(family)) {
            continue;
        }
        merged.notes.retain(|note| families.iter().all(|family| *note != no_floor_note(family)));
        let names = listed(families.iter().map(|family| format!("`{family}`")));
        let figure = format!("the coverage of {names} is {:.2}%", sum.percent());
        if sum.is_under_floor() {
            let detail = format!("{figure}, under its floor of {}%", sum.floor);
            super::add_new(&mut merged.problems, [Problem { exit_code: exit::FAILED, detail }]);
        } else {
            super::add_new(&mut merged.notes, [format!("{figure}, and its floor is {}%", sum.floor)]);
        }
    }
}
