//! Registries and tests for the planner's own tests.

use crate::case::{Action, TestCase};
use crate::registry::{FILE_NAME, FamilyId, Registry};

pub fn registry(tables: &str) -> Registry {
    Registry::parse(&format!("version = 1\n{tables}"), FILE_NAME.as_ref()).unwrap()
}

/// Its file is what precedes `::`, if that has a `/`.
pub fn case(family: FamilyId, id: &str) -> TestCase {
    let file = id.split("::").next().filter(|file| file.contains('/')).map(Into::into);
    TestCase { id: id.to_owned(), family, file, package: None, action: Action::Ignore(String::new()) }
}
