//! The commands that run a family's tests of one package, and the tests that those commands make.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keys::GoSettings;
use super::output::{GoUnit, format};
use crate::config::Family;
use crate::kinds::file_tests::Granularity;
use crate::kinds::invocation::{SharedVariables, invocation};
use crate::model::{Action, FamilyId, FilePart, FileTests, TestCase, TestId};

/// The most that the names in one `-test.run` may take. Linux allows 128 KiB for an argument.
const MOST_PATTERN_BYTES: usize = 120_000;

/// One test function.
pub struct GoFunction {
    pub name: String,
    /// Relative to the registry.
    pub file: Option<PathBuf>,
}

/// The tests that one family has in one package.
pub struct OwnedTests<'a> {
    pub id: FamilyId,
    pub family: &'a Family,
    pub import_path: Arc<str>,
    pub command: GoTestCommand,
    pub functions: Vec<GoFunction>,
    /// Whether another family with `per = "package"` has tests there too.
    pub shares_package: bool,
}

/// How one family starts one package's test program.
#[derive(Debug, Clone)]
pub struct GoTestCommand {
    /// It is empty until the program is linked.
    pub program: PathBuf,
    pub flags: Vec<String>,
    pub folder: PathBuf,
    pub variables: SharedVariables,
}

impl GoTestCommand {
    /// The tests are always named, so that no test of another family runs in this process.
    fn run(&self, unit: GoUnit, names: &[&str]) -> Action {
        let pattern = match names {
            [only] => format!("-test.run=^{only}$"),
            several => format!("-test.run=^({})$", several.join("|")),
        };
        let own =
            [(&self.program).into(), pattern.into(), "-test.v=true".into(), "-test.paniconexit0".into()];
        let words = own.into_iter().chain(self.flags.iter().map(OsString::from));
        Action::Run(invocation(words, &self.folder, &self.variables), format(unit, names))
    }
}

impl OwnedTests<'_> {
    pub fn to_tests(&self) -> Vec<TestCase> {
        if self.family.settings.get::<GoSettings>().per == Granularity::Test {
            return self.functions.iter().map(|function| self.single_test(function)).collect();
        }
        let parts = parts_that_fit(&self.functions);
        let mut tests = Vec::new();
        for (index, functions) in parts.iter().enumerate() {
            let whole = TestId::whole(&*self.import_path);
            let id = if parts.len() > 1 {
                whole.case(&format!("({}, part {})", self.family.name, index + 1))
            } else if self.shares_package {
                whole.case(&format!("({})", self.family.name))
            } else {
                whole
            };
            tests.push(self.package_test(id, functions));
        }
        tests
    }

    fn single_test(&self, function: &GoFunction) -> TestCase {
        let id = TestId::within(&self.import_path, " ", &function.name);
        TestCase {
            file: function.file.clone(),
            package: Some(self.import_path.clone()),
            ..TestCase::new(id, self.id, self.command.run(GoUnit::Test, &[&function.name]))
        }
    }

    fn package_test(&self, id: TestId, functions: &[GoFunction]) -> TestCase {
        let names = Vec::from_iter(functions.iter().map(|function| function.name.as_str()));
        let tests = PackageTests {
            command: self.command.clone(),
            names: functions.iter().map(|function| function.name.clone()).collect(),
            files: functions.iter().map(|function| function.file.clone()).collect(),
        };
        TestCase {
            package: Some(self.import_path.clone()),
            is_group: true,
            part: Some(FilePart { tests: Arc::new(tests), is_whole: true }),
            ..TestCase::new(id, self.id, self.command.run(GoUnit::Package, &names))
        }
    }
}

/// Cuts the functions into as few parts as have room in one pattern each.
fn parts_that_fit(functions: &[GoFunction]) -> Vec<&[GoFunction]> {
    let mut parts = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (index, function) in functions.iter().enumerate() {
        let needed = function.name.len() + "|".len();
        if bytes + needed > MOST_PATTERN_BYTES && index > start {
            parts.push(&functions[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes += needed;
    }
    parts.push(&functions[start..]);
    parts
}

/// The cases of a package. `names` and `files` are in the same order.
#[derive(Debug)]
struct PackageTests {
    command: GoTestCommand,
    names: Vec<String>,
    files: Vec<Option<PathBuf>>,
}

impl FileTests for PackageTests {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn run(&self, chosen: &[usize]) -> Action {
        let names = Vec::from_iter(chosen.iter().map(|index| self.names[*index].as_str()));
        self.command.run(if names.len() == 1 { GoUnit::CaseOfPackage } else { GoUnit::Package }, &names)
    }

    fn file_of(&self, index: usize) -> Option<&Path> {
        self.files[index].as_deref()
    }
}
