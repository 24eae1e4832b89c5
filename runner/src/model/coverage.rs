//! Code coverage in a form that `merge` can add up without the project or its tools.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What some tests of a suite have covered, and the floor for the whole suite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CoverageFigures {
    /// The least percentage that passes.
    pub floor: f64,
    /// The number of decimals to which the percentage is rounded first.
    pub precision: u8,
    pub files: BTreeMap<String, FileCoverage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileCoverage {
    /// The number of statements and measured branches.
    pub total: u32,
    /// Those that no test reached, such as "12" for a line and "14>16" for a branch.
    pub missing: BTreeSet<String>,
}

impl CoverageFigures {
    /// Adds what other tests of the suite have covered.
    pub fn add(&mut self, other: &Self) {
        self.floor = self.floor.max(other.floor);
        for (name, file) in &other.files {
            let known = self.files.entry(name.clone()).or_insert_with(|| file.clone());
            known.missing.retain(|place| file.missing.contains(place));
        }
    }

    pub fn percent(&self) -> f64 {
        let total: f64 = self.files.values().map(|file| f64::from(file.total)).sum();
        let missing: f64 = self.files.values().map(|file| file.missing.len() as f64).sum();
        if self.files.is_empty() {
            // Nothing was measured, as when the option names a package that is gone.
            0.0
        } else if total == 0.0 {
            100.0
        } else {
            100.0 * (total - missing) / total
        }
    }

    /// As in coverage.py, rounding may reach any floor but 100.
    pub fn is_under_floor(&self) -> bool {
        let percent = self.percent();
        let rounded = format!("{percent:.*}", self.precision.into()).parse().unwrap_or(percent);
        rounded < self.floor || (self.floor == 100.0 && percent < 100.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(floor: f64, files: &[(&str, u32, &[&str])]) -> CoverageFigures {
        let file = |&(name, total, missing): &(&str, u32, &[&str])| {
            (
                name.to_owned(),
                FileCoverage { total, missing: missing.iter().map(|place| place.to_string()).collect() },
            )
        };
        CoverageFigures { floor, precision: 0, files: files.iter().map(file).collect() }
    }

    #[test]
    fn only_what_every_part_missed_is_missing() {
        let mut sum = figures(80.0, &[("a", 6, &["1", "2", "3>4"])]);
        assert!(sum.is_under_floor());
        sum.add(&figures(80.0, &[("a", 6, &["2", "5"]), ("b", 4, &["1"])]));
        assert_eq!((sum.percent(), sum.is_under_floor()), (80.0, false));
    }

    #[test]
    fn measuring_nothing_reaches_no_floor() {
        assert!(figures(1.0, &[]).is_under_floor());
    }

    #[test]
    fn rounding_reaches_any_floor_but_100() {
        assert!(!figures(99.0, &[("a", 70, &["1"])]).is_under_floor());
        assert!(figures(100.0, &[("a", 1000, &["1"])]).is_under_floor());
    }
}
