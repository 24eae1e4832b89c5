//! Carries out a [`BuildPlan`] with as few Cargo processes as possible, and makes a suite of each result.
//!
//! Cargo runs with the caller's environment and rights. What it built is read from its JSON messages.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;

use cargo_metadata::{Artifact, BuildScript, Message, Metadata, Package, Target};

use super::doctests::RustdocCall;
use super::harness::RustHarness;
use super::plan::{BuildPlan, NeededTargets};
use super::suite::{CargoSuite, SuiteIdentity};
use super::toolchain::CargoCommand;
use super::variables::FinishedBuild;
use super::{directories, doctests, suite};
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::Registry;

pub struct CompiledSuites {
    pub suites: Vec<CargoSuite>,
    /// Cargo's target and build directories.
    pub directories: Vec<PathBuf>,
    /// The names of all the workspace's packages.
    pub packages: Vec<String>,
    /// All targets of the packages that `-p` lets through.
    pub targets: Vec<String>,
}

pub fn compile(registry: &Registry, host: &Host, plan: &BuildPlan) -> Result<CompiledSuites> {
    require_manifest(registry, plan)?;
    let mut cargo_command = CargoCommand::new(host, plan.folder(), plan.options)?;
    if let Some(name) = directories::name_for_work_tree(plan.folder(), host, plan.options) {
        let metadata = cargo_command.metadata()?;
        use_own_directory(&mut cargo_command, &metadata, &name);
    }
    let mut built = BuildMessages::default();

    // Where the build needs no metadata, it runs while Cargo and rustc answer the questions about the project.
    let builds_at_once = plan.is_known_without_metadata();
    tracing::debug!(family = plan.wanted[0].family.name, builds_at_once, "building Cargo tests");
    let (metadata, toolchain) = thread::scope(|scope| {
        let metadata = scope.spawn(|| cargo_command.metadata());
        let toolchain = scope.spawn(|| cargo_command.toolchain(plan.options));
        if builds_at_once {
            built.run_cargo_test(&cargo_command, plan, "--no-run", &plan.all_packages())?;
        }
        Ok((join(metadata)?, join(toolchain)?))
    })?;

    if let Some(name) = plan.own_directory_name
        && has_shared_outputs(&metadata)
    {
        tracing::debug!(family = name, "building in a directory of its own");
        use_own_directory(&mut cargo_command, &metadata, name);
    }
    let needed = plan.needed(&metadata);
    let packages = if plan.builds_all_packages() { plan.all_packages() } else { needed.package_flags() };
    if !needed.binaries.is_empty() {
        let builds_done = if builds_at_once { 1 } else { 0 };
        for targets in plan.target_flags(&needed).into_iter().skip(builds_done) {
            built.run_cargo_test(&cargo_command, plan, "--no-run", &[packages.clone(), targets].concat())?;
        }
    }
    let rustdoc_calls =
        doctests::record_calls(&cargo_command, plan, &metadata, &needed, |recording_command| {
            let mut flags = packages.clone();
            flags.push("--quiet".to_owned());
            built.run_cargo_test(recording_command, plan, "--doc", &flags)
        })?;

    let build = FinishedBuild {
        host,
        cargo_command: &cargo_command,
        metadata: &metadata,
        toolchain: &toolchain,
        built: &built,
    };
    let mut directories = vec![resolve(metadata.target_directory.as_std_path())];
    if let Some(directory) = &metadata.build_directory {
        directories.push(resolve(directory.as_std_path()));
    }
    Ok(CompiledSuites {
        suites: suites_of(&registry.root, &build, &needed, rustdoc_calls),
        directories,
        packages: metadata.packages.iter().map(|package| package.name.to_string()).collect(),
        targets: plan.known_targets(&metadata),
    })
}

fn require_manifest(registry: &Registry, plan: &BuildPlan) -> Result<()> {
    let selection = plan.wanted[0];
    if selection.manifest.is_file() {
        return Ok(());
    }
    let at = registry.at(selection.family.line);
    let name = &selection.family.name;
    let manifest = selection.manifest.display();
    let error = Error::setup(format!("{at}: family `{name}` needs {manifest}, which is not there"));
    Err(error.help("name the project's Cargo.toml with `manifest`"))
}

/// Waits for a thread, and passes its panic on.
fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Makes Cargo build in `tripline/NAME` under its usual directories.
fn use_own_directory(cargo_command: &mut CargoCommand, metadata: &Metadata, name: &str) {
    let own = Path::new("tripline").join(name);
    let target = metadata.target_directory.as_std_path();
    cargo_command.env.insert("CARGO_TARGET_DIR".into(), target.join(&own).into());
    // Shared libraries keep their plain names in a separate `build.build-dir` too.
    if let Some(build) = &metadata.build_directory
        && build != target
    {
        cargo_command.env.insert("CARGO_BUILD_BUILD_DIR".into(), build.as_std_path().join(&own).into());
    }
}

/// Whether Cargo writes files whose names do not depend on the features, so that one build would replace another's.
fn has_shared_outputs(metadata: &Metadata) -> bool {
    let is_shared =
        |target: &Target| target.is_bin() || target.is_example() || target.is_dylib() || target.is_cdylib();
    metadata.packages.iter().flat_map(|package| &package.targets).any(is_shared)
}

/// What Cargo said of its builds.
#[derive(Default)]
pub struct BuildMessages {
    /// Test binaries and programs.
    pub executables: Vec<Artifact>,
    pub scripts: Vec<BuildScript>,
    pub libraries: Vec<Artifact>,
}

impl BuildMessages {
    /// Runs `cargo test` with `mode`, which is `--no-run` or `--doc`, and keeps its messages. `selection` are the flags
    /// for packages and targets.
    fn run_cargo_test(
        &mut self,
        cargo_command: &CargoCommand,
        plan: &BuildPlan,
        mode: &str,
        selection: &[String],
    ) -> Result<()> {
        let fixed = ["test", mode, "--message-format=json-render-diagnostics"].map(String::from);
        let args = [&fixed[..], selection, &plan.setting_flags()].concat();
        let done =
            cargo_command.command(&cargo_command.program, &args).run().context(|| "cannot run cargo")?;
        if !done.status.success() {
            let name = &plan.wanted[0].family.name;
            return Err(Error::new(
                ErrorClass::Build,
                format!("Cargo could not build the tests of family `{name}`"),
            ));
        }
        // Proc macros can print anything between Cargo's lines.
        for line in done.stdout.split(|byte| *byte == b'\n') {
            let Ok(message) = serde_json::from_slice(line) else { continue };
            match message {
                Message::CompilerArtifact(artifact) if artifact.executable.is_some() => {
                    self.executables.push(artifact)
                }
                Message::CompilerArtifact(artifact) if !artifact.target.is_custom_build() => {
                    self.libraries.push(artifact)
                }
                Message::BuildScriptExecuted(script) => self.scripts.push(script),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The suites of a build, in the order of their ids.
fn suites_of(
    root: &Path,
    build: &FinishedBuild,
    needed: &NeededTargets,
    rustdoc_calls: Vec<RustdocCall>,
) -> Vec<CargoSuite> {
    let mut suites = Vec::new();
    for (package, target) in &needed.binaries {
        suites.extend(binary_suite(root, build, package, target));
    }
    for call in rustdoc_calls {
        suites.push(doctest_suite(root, build, call));
    }
    suites.sort_by(|first, second| first.identity.id.cmp(&second.identity.id));
    suites
}

/// Returns `None` if Cargo built no test binary, as for a target whose required features are off.
fn binary_suite(
    root: &Path,
    build: &FinishedBuild,
    package: &Package,
    target: &Target,
) -> Option<CargoSuite> {
    let artifact = build.built.executables.iter().find(|artifact| {
        artifact.profile.test
            && artifact.package_id == package.id
            && artifact.target.name == target.name
            && artifact.target.kind == target.kind
    })?;
    let executable = artifact.executable.as_ref()?.as_std_path();
    let mut words = build.toolchain.platform_of(target).runner.clone();
    words.push(executable.into());
    let manifest = std::fs::read_to_string(&package.manifest_path).unwrap_or_default();
    let identity = SuiteIdentity::of_target(build.metadata, package, target);
    Some(CargoSuite {
        file: root_source(root, target),
        words,
        cwd: package.manifest_path.parent()?.into(),
        variables: build.variables_of_binary(package, target, &identity.id, executable),
        harness: suite::declared_harness(&manifest, target),
        identity,
    })
}

fn doctest_suite(root: &Path, build: &FinishedBuild, call: RustdocCall) -> CargoSuite {
    let mut words: Vec<OsString> = vec![doctests::rustdoc_program(build.toolchain).into()];
    words.extend(call.args);
    CargoSuite {
        identity: SuiteIdentity::of_doctests(build.metadata, call.package, call.library),
        file: root_source(root, call.library),
        words,
        cwd: call.cwd,
        variables: build.variables_of_doctests(call.package, call.library),
        harness: RustHarness::Rustdoc,
    }
}

/// The target's root source file, relative to the registry, unless it lies outside the project.
fn root_source(root: &Path, target: &Target) -> Option<PathBuf> {
    target.src_path.as_std_path().strip_prefix(root).ok().map(Into::into)
}
