//! Registries and tests for the planner's own tests.

use crate::config::{FILE_NAME, Registry};
use crate::kinds::{parse_file_test_id, syntaxes};
use crate::model::{Action, FamilyId, TestCase};

pub fn registry(tables: &str) -> Registry {
    Registry::parse(&format!("version = 2\n{tables}"), FILE_NAME.as_ref(), &syntaxes()).unwrap()
}

/// A test that does nothing. Its file is the part of the id before `::`, if that part has a `/`.
pub fn case(family: FamilyId, id: &str) -> TestCase {
    let id = parse_file_test_id(id);
    let file = if id.container().contains('/') { Some(id.container().into()) } else { None };
    TestCase { file, ..TestCase::new(id, family, Action::Ignore(String::new())) }
}
