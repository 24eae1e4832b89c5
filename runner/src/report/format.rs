//! The formats of report files: how each is written, and how a file in it is recognised.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Report, html, junit, markdown};
use crate::base::bounded::{read_start, read_whole};
use crate::base::error::{Context, Result};

/// The mark of a JUnit or HTML report lies within this many bytes of its start.
const HEAD: u64 = 1024;
/// `merge` reads no larger report either.
const LARGEST_JSON: u64 = 256 << 20;

const LARGEST_MARKDOWN: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, strum::Display)]
pub enum ReportFormat {
    #[strum(serialize = "JSON")]
    Json,
    #[strum(serialize = "JUnit")]
    Junit,
    #[strum(serialize = "HTML")]
    Html,
    Markdown,
}

/// The fields that every version of the JSON report has.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only their presence matters")]
struct JsonOutline {
    version: u64,
    layers: IgnoredAny,
    guards: IgnoredAny,
    tests: IgnoredAny,
}

/// Whether this file is a report that tripline wrote, in the format that its name suggests.
pub fn is_report(file: &Path) -> bool {
    let format = match file.extension().and_then(|extension| extension.to_str()) {
        Some("json") => ReportFormat::Json,
        Some("xml") => ReportFormat::Junit,
        Some("html") => ReportFormat::Html,
        Some("md") => ReportFormat::Markdown,
        _ => return false,
    };
    let has_content = file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    has_content && format.may_replace(file).unwrap_or(false)
}

impl ReportFormat {
    pub fn render(self, report: &Report) -> Result<String> {
        match self {
            Self::Json => {
                Ok(serde_json::to_string_pretty(report).context(|| "cannot make the JSON report")? + "\n")
            }
            Self::Junit => junit::render(report),
            Self::Html => Ok(html::render(report)),
            Self::Markdown => Ok(markdown::render(report)),
        }
    }

    /// Whether this regular file is empty, or a report that tripline wrote in this format.
    pub fn may_replace(self, path: &Path) -> io::Result<bool> {
        if path.metadata()?.len() == 0 {
            return Ok(true);
        }
        let file = File::open(path)?;
        let mark = match self {
            Self::Json => {
                let outline: serde_json::Result<JsonOutline> =
                    serde_json::from_reader(BufReader::new(file.take(LARGEST_JSON)));
                return Ok(outline.is_ok());
            }
            Self::Junit => "<testsuites name=\"tripline\"",
            Self::Html => " - tripline</title>",
            // The user may have written their own text around a report.
            Self::Markdown => {
                return Ok(
                    read_whole(file, LARGEST_MARKDOWN)?.is_some_and(|text| markdown::is_unedited(&text))
                );
            }
        };
        Ok(String::from_utf8_lossy(&read_start(file, HEAD)?).contains(mark))
    }
}
