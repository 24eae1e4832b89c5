//! Reads a JSON report back, and says what is wrong with a file that is none.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;

use super::{Report, VERSION, text};
use crate::error::{Context, Error, Result};

const MOST_MEBIBYTES: u64 = 256;
pub const MOST_DEPTH: usize = 32;

pub fn read(path: &Path) -> Result<Report> {
    let name = path.display();
    let bytes = read_bounded(path).context(|| format!("cannot read the report {name}"))?;
    parse(&bytes).map_err(|error| Error { message: format!("{name} {}", error.message), ..error })
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let most = MOST_MEBIBYTES << 20;
    let too_large = || io::Error::other(format!("it is too large: the limit is {MOST_MEBIBYTES} MiB"));
    let file = File::open(path)?;
    if file.metadata()?.len() > most {
        return Err(too_large());
    }
    // A pipe has no length to ask for.
    let mut bytes = Vec::new();
    if file.take(most + 1).read_to_end(&mut bytes)? as u64 > most { Err(too_large()) } else { Ok(bytes) }
}

/// An error's message goes on from the file's name.
fn parse(bytes: &[u8]) -> Result<Report> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match bytes.trim_ascii_start() {
        [] => return Err(cut_short("is empty")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(Error::setup("is UTF-16").help("save it as UTF-8")),
        _ if too_deep(bytes) => {
            return Err(not_a_report(&format!("it is nested too deep, over {MOST_DEPTH} levels")));
        }
        [b'{', ..] => {}
        _ => return Err(not_a_report("it is not a JSON object")),
    }
    let unreadable = |cause: serde_json::Error| match cause.is_eof() {
        true => cut_short("is cut short"),
        false => not_a_report(&cause.to_string()),
    };
    // The version comes first, since a newer report may differ in anything else.
    let Versioned { version } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if version > u64::from(VERSION) {
        let message = format!(
            "is a report of version {version}, newer than the version {VERSION} that this tripline reads"
        );
        return Err(Error::setup(message).help("upgrade tripline, or use one release on every machine"));
    }
    let report: Report = serde_json::from_slice(bytes).map_err(unreadable)?;
    impossibility(&report).map_or(Ok(report), |what| Err(not_a_report(what)))
}

fn cut_short(what: &str) -> Error {
    Error::setup(what).help("copy it again, or repeat the run that was to write it")
}

fn not_a_report(why: &str) -> Error {
    Error::setup(format!("is not a tripline report: {}", text::line(&text::shortened(why, 300))))
        .help("give a file that `tripline test --json FILE` wrote")
}

/// serde_json's own limit does not hold inside the fields that it ignores.
pub fn too_deep(json: &[u8]) -> bool {
    let (mut depth, mut quoted) = (0_usize, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => drop(bytes.next()),
            b'[' | b'{' if !quoted && depth == MOST_DEPTH => return true,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// What no run writes, and the code that uses a report may take for granted.
fn impossibility(report: &Report) -> Option<&'static str> {
    let mut lanes = report.runs.iter().flat_map(|run| &run.plan.lanes);
    if report.version == 0 {
        Some("there is no version 0")
    } else if report.runs.iter().filter_map(|run| run.signal).any(|signal| !(1..128).contains(&signal)) {
        Some("a run's `signal` is no signal")
    } else if report
        .tests
        .iter()
        .filter_map(|test| test.placement)
        .any(|place| place.run >= report.runs.len())
    {
        Some("a test's `placement` names a run that is not there")
    } else if lanes.any(|lane| lane.shards.iter().any(|shard| !(1..=lane.of).contains(shard))) {
        Some("a run names a shard that its lane does not have")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::exit;
    use crate::report::samples;

    #[test]
    fn reads_what_was_written_with_a_bom_and_unknown_fields() {
        let report = samples::hostile();
        let json = serde_json::to_string(&report).unwrap().replace("{\"", r#"{"later":[{}],""#);
        assert_eq!(parse(format!("\u{feff}{json}").as_bytes()), Ok(report));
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
            assert!(error.code == exit::SETUP && error.message.contains(expected), "{error}");
        }
    }

    #[test]
    fn refuses_a_huge_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len((MOST_MEBIBYTES << 20) + 1).unwrap();
        assert!(read(file.path()).unwrap_err().message.contains("too large"));
    }
}
