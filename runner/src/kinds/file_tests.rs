//! Tests that are known by their file, as `FILE` or `FILE::NAME`.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{AffectedTests, kind_of};
use crate::base::error::Result;
use crate::config::{Family, Located, WrittenFamily};
use crate::model::{Action, FamilyId, TestCase, TestId};

const SEPARATOR: &str = "::";

/// What gets a sandbox of its own. A kind has either files or packages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Granularity {
    #[default]
    Test,
    File,
    Package,
}

impl Granularity {
    /// Reads `per` for a kind that has only this choice beside `test`.
    pub fn or_test(self, per: &Option<Located<Self>>, written: &WrittenFamily) -> Result<Self> {
        let Some(per) = per else { return Ok(Self::Test) };
        if per.value == Self::Test || per.value == self {
            return Ok(per.value);
        }
        let why = format!("this kind of family cannot run its tests by {}", per.value);
        Err(written.source.error(&per.span, why).help(format!("write per = \"{self}\"")))
    }
}

/// Makes a test of a whole file, or with a `name`, of one test in the file.
pub fn file_test(family: FamilyId, file: &Path, name: Option<&str>, action: Action) -> TestCase {
    TestCase { file: Some(file.to_owned()), ..TestCase::new(file_test_id(file, name), family, action) }
}

/// All of a file's tests that the family takes, as one test. `part` names them if other families take the rest.
pub fn file_part_test(family: FamilyId, file: &Path, part: Option<&str>, action: Action) -> TestCase {
    TestCase { is_group: true, ..file_test(family, file, part, action) }
}

impl TestCase {
    /// Whether each part of this test is a test in its own right, which `per = "test"` would list. The parts
    /// of a script are only its checks.
    pub fn holds_whole_tests(&self, family: &Family) -> bool {
        self.is_group && !kind_of(family).has_parts_of_tests(family)
    }
}

pub fn file_test_id(file: &Path, name: Option<&str>) -> TestId {
    match name {
        Some(name) => TestId::within(&id_part(file), SEPARATOR, &id_part(name)),
        None => TestId::whole(id_part(file)),
    }
}

/// Parses an id that the user typed or that a report stored. This is the only place that splits an id's text.
pub fn parse_file_test_id(text: &str) -> TestId {
    match text.split_once(SEPARATOR) {
        Some((file, name)) => TestId::within(file, SEPARATOR, name),
        None => TestId::whole(text),
    }
}

/// Adds the tests that may have replaced the one with `stored_id`. A file that cannot be listed runs as one
/// test, so between two runs a test may become its whole file, or a file may become its tests.
pub fn add_successors_in_file(stored_id: &str, affected: &mut AffectedTests) {
    let id = parse_file_test_id(stored_id);
    match id.name() {
        Some(_) => affected.ids.insert(id.container().to_owned()),
        None => affected.files.insert(id.container().into()),
    };
}

/// The name, with a number after it if it is among those `seen` already.
pub fn distinct_name(mut name: String, seen: &mut HashMap<String, usize>) -> String {
    while let Some(number) = seen.get_mut(&name) {
        *number += 1;
        name = format!("{name} #{number}");
    }
    seen.insert(name.clone(), 1);
    name
}

/// Spells a path or a name for use in an id. Control characters and bytes that are not UTF-8 are escaped, so
/// that the id fits one line and different names get different ids.
pub fn id_part(written: impl AsRef<Path>) -> String {
    let bytes = written.as_ref().as_os_str().as_encoded_bytes();
    let mut part = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                part.extend(character.escape_default())
            } else {
                part.push(character)
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(part, "\\x{byte:02x}");
        }
    }
    part
}
