//! The variables that Cargo and nextest give a test, which tripline gives too because it runs tests without them.
//!
//! [`FinishedBuild`] works out the [`SuiteVariables`] of each suite once. Some values depend on what a family's
//! tests inherit, and [`SuiteVariables::for_family`] settles those.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use cargo_metadata::{Metadata, Package, Target};

use super::compile::BuildMessages;
use super::libraries::ProfileFolders;
use super::toolchain::{CargoCommand, Toolchain};
use crate::base::host::{Environment, Host};
use crate::kinds::invocation::SharedVariables;
use crate::model::variables::{DIRECTORIES, FIXED};
use crate::policy::environment::FamilyEnvironment;

const LIBRARY_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

pub const RUN_ID_VARIABLE: &str = "NEXTEST_RUN_ID";
/// A random UUID. Snapshot libraries use it to tell which processes belong to one run.
static RUN_ID: LazyLock<String> = LazyLock::new(|| {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string()
});

pub struct SuiteVariables {
    set: Environment,
    /// The names from Cargo's `[env]` without `force`, which yield to a value that the test inherits.
    yielding: Vec<OsString>,
    /// Where the build's and the toolchain's shared libraries are. They go before the test's own library path.
    library_folders: Vec<PathBuf>,
}

impl SuiteVariables {
    pub fn for_family(&self, environment: &FamilyEnvironment) -> SharedVariables {
        let mut variables = self.set.clone();
        for name in &self.yielding {
            if environment.inherited(name).is_some() {
                variables.remove(name);
            }
        }
        if let Some(path) = self.library_path(environment) {
            if variables.contains_key(OsStr::new("NEXTEST")) {
                variables.insert(format!("NEXTEST_{LIBRARY_PATH}").into(), path.clone());
            }
            variables.insert(LIBRARY_PATH.into(), path);
        }
        Arc::new(variables.into_iter().collect())
    }

    fn library_path(&self, environment: &FamilyEnvironment) -> Option<OsString> {
        let mut folders = self.library_folders.clone();
        match environment.inherited(LIBRARY_PATH).filter(|path| !path.is_empty()) {
            Some(inherited) => folders.extend(std::env::split_paths(inherited)),
            // Setting the variable replaces the loader's own fallbacks.
            None if cfg!(target_os = "macos") => {
                folders.extend(["/usr/local/lib", "/usr/lib"].map(Into::into))
            }
            None => {}
        }
        let mut seen = std::collections::HashSet::new();
        folders.retain(|folder| seen.insert(folder.clone()));
        std::env::join_paths(folders).ok()
    }

    fn insert(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        let name = name.into();
        self.yielding.retain(|other| *other != name);
        self.set.insert(name, value.into());
    }
}

/// All that is known of a build once Cargo has ended.
pub struct FinishedBuild<'a> {
    pub host: &'a Host,
    pub cargo_command: &'a CargoCommand,
    pub metadata: &'a Metadata,
    pub toolchain: &'a Toolchain,
    pub built: &'a BuildMessages,
}

impl FinishedBuild<'_> {
    pub fn variables_of_binary(
        &self,
        package: &Package,
        target: &Target,
        id: &str,
        executable: &Path,
    ) -> SuiteVariables {
        let mut variables = self.variables_of_package(package, target, &[executable]);
        for (name, value) in [
            ("NEXTEST", "1"),
            ("NEXTEST_EXECUTION_MODE", "process-per-test"),
            ("NEXTEST_PROFILE", "default"),
            ("NEXTEST_RUN_MODE", "test"),
            (RUN_ID_VARIABLE, &RUN_ID),
            ("NEXTEST_BINARY_ID", id),
            ("NEXTEST_WORKSPACE_ROOT", self.metadata.workspace_root.as_str()),
            ("NEXTEST_TEST_GROUP", "@global"),
            ("NEXTEST_TEST_GROUP_SLOT", "none"),
        ] {
            variables.insert(name, value);
        }
        // Cargo names the package's programs only to integration tests and benchmarks.
        if !target.is_test() && !target.is_bench() {
            return variables;
        }
        let programs = self.built.executables.iter().filter(|artifact| {
            artifact.package_id == package.id && artifact.target.is_bin() && !artifact.profile.test
        });
        for program in programs {
            let name = &program.target.name;
            let path = program.executable.clone().unwrap_or_default();
            variables.insert(format!("CARGO_BIN_EXE_{name}"), &path);
            variables.insert(format!("NEXTEST_BIN_EXE_{name}"), &path);
            variables.insert(format!("NEXTEST_BIN_EXE_{}", name.replace('-', "_")), &path);
        }
        variables
    }

    pub fn variables_of_doctests(&self, package: &Package, library: &Target) -> SuiteVariables {
        let built = self.built.libraries.iter().filter(|artifact| artifact.package_id == package.id);
        let files: Vec<&Path> = built.flat_map(|artifact| &artifact.filenames).map(AsRef::as_ref).collect();
        let mut variables = self.variables_of_package(package, library, &files);
        variables.insert("CARGO_CRATE_NAME", library.name.replace('-', "_"));
        variables
    }

    /// The variables that binaries and doctests share. `files` are what the target was built to.
    fn variables_of_package(&self, package: &Package, target: &Target, files: &[&Path]) -> SuiteVariables {
        let profile = ProfileFolders::around(self.metadata, files);
        let mut variables = self.configured();
        // A package that is also a build dependency is built twice; the tests' own build shares their folder.
        let scripts = || self.built.scripts.iter().filter(|script| script.package_id == package.id);
        let in_profile = scripts().rfind(|script| profile.contains(script.out_dir.as_std_path()));
        if let Some(script) = in_profile.or_else(|| scripts().next()) {
            variables.insert("OUT_DIR", &script.out_dir);
            for (name, value) in &script.env {
                variables.insert(name, value);
            }
        }
        for (name, value) in package_fields(package) {
            variables.insert(format!("CARGO_{name}"), value);
        }
        let toolchain_cargo =
            if self.host.var("CARGO").is_none() { self.toolchain.program("cargo") } else { None };
        variables.insert("CARGO", toolchain_cargo.as_ref().unwrap_or(&self.cargo_command.program));
        // As under rustup, a test that runs `cargo` in another folder gets the toolchain that built it.
        let sysroot = &self.toolchain.sysroot;
        if sysroot.with_file_name("").ends_with("toolchains")
            && let Some(name) = sysroot.file_name()
        {
            variables.insert("RUSTUP_TOOLCHAIN", name);
        }
        let platform = self.toolchain.platform_of(target);
        variables.library_folders = profile.library_path(self.built, files);
        variables.library_folders.extend([platform.libraries.clone(), sysroot.join("lib")]);
        variables
    }

    /// The variables from `[env]` in Cargo's configuration.
    fn configured(&self) -> SuiteVariables {
        let mut variables =
            SuiteVariables { set: Environment::new(), yielding: Vec::new(), library_folders: Vec::new() };
        for (name, entry) in &self.toolchain.config.variables() {
            // Without `force`, an entry does not replace a variable that the sandbox sets.
            if !entry.force && DIRECTORIES.iter().chain(FIXED).any(|(own, _)| own == name) {
                continue;
            }
            variables.insert(name, &entry.value);
            if !entry.force {
                variables.yielding.push(name.into());
            }
        }
        variables
    }
}

/// Cargo's variables for the fields of a manifest, without their `CARGO_` prefix.
fn package_fields(package: &Package) -> impl Iterator<Item = (&'static str, String)> {
    fn text(field: Option<impl ToString>) -> String {
        field.map(|field| field.to_string()).unwrap_or_default()
    }
    let version = &package.version;
    [
        ("MANIFEST_DIR", text(package.manifest_path.parent())),
        ("MANIFEST_PATH", package.manifest_path.to_string()),
        ("PKG_NAME", package.name.to_string()),
        ("PKG_VERSION", version.to_string()),
        ("PKG_VERSION_MAJOR", version.major.to_string()),
        ("PKG_VERSION_MINOR", version.minor.to_string()),
        ("PKG_VERSION_PATCH", version.patch.to_string()),
        ("PKG_VERSION_PRE", version.pre.to_string()),
        ("PKG_AUTHORS", package.authors.join(":")),
        ("PKG_DESCRIPTION", text(package.description.as_ref())),
        ("PKG_HOMEPAGE", text(package.homepage.as_ref())),
        ("PKG_REPOSITORY", text(package.repository.as_ref())),
        ("PKG_LICENSE", text(package.license.as_ref())),
        ("PKG_LICENSE_FILE", text(package.license_file.as_ref())),
        ("PKG_README", text(package.readme.as_ref())),
        ("PKG_RUST_VERSION", rust_version(package)),
    ]
    .into_iter()
}

/// The package's `rust-version` as the manifest spells it. The parsed form has lost whether that was `1.70`
/// or `1.70.0`.
fn rust_version(package: &Package) -> String {
    let Some(version) = package.rust_version.as_ref().map(ToString::to_string) else { return String::new() };
    let manifests = package.manifest_path.ancestors().skip(1).map(|folder| folder.join("Cargo.toml"));
    let is_spelled_out =
        manifests.filter_map(|manifest| std::fs::read_to_string(manifest).ok()).any(|text| {
            text.lines().any(|line| line.trim_start().starts_with("rust-version") && line.contains(&version))
        });
    if is_spelled_out { version } else { version.strip_suffix(".0").unwrap_or(&version).to_owned() }
}
