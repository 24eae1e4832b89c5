//! Reads a JSON report back.

use std::path::Path;

use super::{Report, VERSION};
use crate::base::error::Result;
use crate::base::stored::StoredFormat;

const FORMAT: StoredFormat = StoredFormat {
    noun: "tripline report",
    version: VERSION as u64,
    max_mebibytes: 256,
    remedy: "give a whole file that `tripline test --json FILE` wrote; copy it again, or repeat that run",
};

pub fn read(path: &Path) -> Result<Report> {
    let report = FORMAT.read(path)?;
    match inconsistency(&report) {
        Some(what) => Err(FORMAT.refuse(path, what)),
        None => Ok(report),
    }
}

/// Looks for values that no run writes. The code that uses a report takes for granted that there are none.
fn inconsistency(report: &Report) -> Option<&'static str> {
    let mut signals = report.runs.iter().filter_map(|run| run.signal);
    if signals.any(|signal| !(1..128).contains(&signal)) {
        return Some("a run's `signal` is no signal");
    }
    let mut placements = report.tests.iter().filter_map(|test| test.placement);
    if placements.any(|placement| placement.run >= report.runs.len()) {
        return Some("a test's `placement` names a run that is not there");
    }
    for lane in report.runs.iter().flat_map(|run| &run.plan.lanes) {
        if lane.shards.iter().any(|shard| !(1..=lane.of).contains(shard)) {
            return Some("a run names a shard that its lane does not have");
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::exit;
    use crate::report::samples;

    fn parse(bytes: &[u8]) -> Result<Report> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path())
    }

    #[test]
    fn reads_what_was_written_with_a_bom_and_unknown_fields() {
        let report = samples::hostile();
        let json = serde_json::to_string(&report).unwrap().replace("{\"", r#"{"later":[{}],""#);
        assert_eq!(parse(format!("\u{feff}{json}").as_bytes()).unwrap(), report);
    }

    #[test]
    fn names_what_is_wrong() {
        let good = serde_json::to_string(&samples::eventful()).unwrap();
        for (json, expected) in [
            (" \n", "is empty"),
            (&good[..good.len() / 2], "is cut short"),
            ("<testsuites/>", "not a JSON object"),
            ("{}", "missing field `version`"),
            (r#"{"version":1}"#, "missing field `layers`"),
            (r#"{"tests":7,"version":2}"#, "version 2, newer"),
            (&format!(r#"{{"version":1,"x":{}"#, "[".repeat(100_000)), "too deep"),
            (&good.replace(r#""signal":null"#, r#""signal":200"#), "no signal"),
            (&good.replace(r#""run":0"#, r#""run":1"#), "not there"),
            (&good.replace(r#""pass""#, r#""\u001b[2J""#), r"unknown variant `\u{1b}[2J`"),
        ] {
            let error = parse(json.as_bytes()).unwrap_err();
            assert!(error.code() == exit::SETUP && error.message().contains(expected), "{error}");
        }
    }

    #[test]
    fn refuses_a_huge_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len((FORMAT.max_mebibytes << 20) + 1).unwrap();
        assert!(read(file.path()).unwrap_err().message().contains("too large"));
    }
}
