//! A target that holds tests: where it is, and once it is built, how to run it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use cargo_metadata::{Metadata, Package, Target};

use super::harness::RustHarness;
use super::variables::SuiteVariables;

/// A test binary, or the doctests of one library.
pub struct CargoSuite {
    pub identity: SuiteIdentity,
    /// The target's root source file, relative to the registry.
    pub file: Option<PathBuf>,
    /// The start of the suite's command: any target runner and the binary, or rustdoc with Cargo's arguments.
    pub words: Vec<OsString>,
    pub cwd: PathBuf,
    pub variables: SuiteVariables,
    pub harness: RustHarness,
}

/// The facts about a suite by which a family takes it or not. They are known before the build.
pub struct SuiteIdentity {
    /// The package's manifest and the workspace's.
    pub manifests: [PathBuf; 2],
    pub package: Arc<str>,
    /// The target as the `targets` key spells it: `lib`, `doc` or `test:NAME`.
    pub target: String,
    /// The start of the ids of the suite's tests. This is nextest's binary id.
    pub id: String,
    /// Whether a plain `cargo test` runs the suite.
    pub tested_by_default: bool,
}

impl SuiteIdentity {
    pub fn of_target(metadata: &Metadata, package: &Package, target: &Target) -> Self {
        let package_name = package.name.as_str();
        let name = &target.name;
        let (label, id) = match kind(target) {
            "lib" => ("lib".to_owned(), package_name.to_owned()),
            "test" => (format!("test:{name}"), format!("{package_name}::{name}")),
            kind => (format!("{kind}:{name}"), format!("{package_name}::{kind}/{name}")),
        };
        Self {
            manifests: [package.manifest_path.clone(), metadata.workspace_root.join("Cargo.toml")]
                .map(|manifest| crate::base::paths::resolve(manifest.as_std_path())),
            package: package_name.into(),
            target: label,
            id,
            tested_by_default: target.test,
        }
    }

    pub fn of_doctests(metadata: &Metadata, package: &Package, library: &Target) -> Self {
        Self {
            target: "doc".to_owned(),
            id: format!("{}::doc", package.name),
            tested_by_default: true,
            ..Self::of_target(metadata, package, library)
        }
    }
}

/// The word for a target in Cargo's flags and manifest.
pub fn kind(target: &Target) -> &'static str {
    if target.is_bin() {
        "bin"
    } else if target.is_test() {
        "test"
    } else if target.is_example() {
        "example"
    } else if target.is_bench() {
        "bench"
    } else if target.is_custom_build() {
        "build"
    } else {
        "lib"
    }
}

/// The harness of a target, given the text of its manifest. No message of Cargo's tells of `harness = false`.
pub fn declared_harness(manifest: &str, target: &Target) -> RustHarness {
    // Searching the text first saves parsing most manifests.
    if manifest.contains("harness") && harness_key(manifest, target) == Some(false) {
        RustHarness::Custom
    } else {
        RustHarness::Standard
    }
}

fn harness_key(manifest: &str, target: &Target) -> Option<bool> {
    let manifest: toml::Table = manifest.parse().ok()?;
    let table = match manifest.get(kind(target))? {
        toml::Value::Array(tables) => tables
            .iter()
            .find(|table| table.get("name").and_then(toml::Value::as_str) == Some(&target.name))?,
        library => library,
    };
    table.get("harness")?.as_bool()
}
