//! Registries and tests for the planner's own tests.

use crate::config::{FILE_NAME, Registry};
use crate::model::{Action, FamilyId, TestCase, TestId};

pub fn registry(tables: &str) -> Registry {
    Registry::parse(&format!("version = 1\n{tables}"), FILE_NAME.as_ref()).unwrap()
}

/// Its file is what precedes `::`, if that has a `/`.
pub fn case(family: FamilyId, id: &str) -> TestCase {
    let file = id.split("::").next().filter(|file| file.contains('/')).map(Into::into);
    let id = id
        .split_once("::")
        .map_or_else(|| TestId::whole(id), |(file, name)| TestId::within(file, "::", name));
    TestCase { id, family, file, package: None, action: Action::Ignore(String::new()) }
}
