//! Carries out a plan, with as few Cargo processes as it allows.

use std::path::{Path, PathBuf};
use std::thread;

use cargo_metadata::{Artifact, BuildScript, Message, Metadata, Package, Target};

use super::harness::RustHarness;
use super::plan::{BuildPlan, NeededTargets};
use super::suite::{CargoSuite, SuiteIdentity};
use super::toolchain::{CargoCommand, Toolchain};
use super::variables::FinishedBuild;
use super::{doctests, suite};
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::Host;
use crate::config::Registry;

pub struct CompiledSuites {
    pub suites: Vec<CargoSuite>,
    pub directories: Vec<PathBuf>,
    /// The names of all the workspace's packages.
    pub packages: Vec<String>,
}

pub fn compile(registry: &Registry, host: &Host, plan: &BuildPlan) -> Result<CompiledSuites> {
    let first = plan.wanted[0];
    if !first.manifest.is_file() {
        let (at, name) = (registry.at(first.family.line), &first.family.name);
        let error = Error::setup(format!(
            "{at}: family `{name}` needs {}, which is not there",
            first.manifest.display()
        ));
        return Err(error.help("name the project's Cargo.toml with `manifest`"));
    }
    let mut cargo_command = CargoCommand::new(host, plan.folder(), plan.options)?;
    let mut built = BuildMessages::default();
    let (metadata, toolchain) = thread::scope(|scope| {
        let metadata = scope.spawn(|| cargo_command.metadata());
        let toolchain = scope.spawn(|| cargo_command.toolchain(plan.options));
        if plan.is_plain() {
            built.add(&cargo_command, plan, "--no-run", &plan.all_packages())?;
        }
        Ok((joined(metadata)?, joined(toolchain)?))
    })?;

    let needed = plan.needed(&metadata);
    if let Some(name) = plan.set_apart_as
        && has_shared_outputs(&metadata)
    {
        let apart = Path::new("tripline").join(name);
        let target = metadata.target_directory.as_std_path();
        cargo_command.env.insert("CARGO_TARGET_DIR".into(), target.join(&apart).into());
        // Shared libraries keep their plain names in a separate `build.build-dir` too.
        if let Some(build) = metadata.build_directory.as_ref().filter(|build| *build != target) {
            cargo_command.env.insert("CARGO_BUILD_BUILD_DIR".into(), build.as_std_path().join(&apart).into());
        }
    }
    let packages = if plan.is_plain() { plan.all_packages() } else { needed.package_flags() };
    if !needed.binaries.is_empty() {
        for targets in plan.target_flags(&needed).into_iter().skip(plan.is_plain().into()) {
            built.add(&cargo_command, plan, "--no-run", &[&packages[..], &targets].concat())?;
        }
    }
    let rustdoc_calls = doctests::calls(&cargo_command, plan, &metadata, &needed, |cargo_command| {
        built.add(cargo_command, plan, "--doc", &[&packages[..], &["--quiet".to_owned()]].concat())
    })?;

    let build = FinishedBuild {
        host,
        cargo_command: &cargo_command,
        metadata: &metadata,
        toolchain: &toolchain,
        built: &built,
    };
    let mut suites = binaries(&registry.root, &build, &needed);
    suites.extend(rustdoc_calls.into_iter().map(|call| CargoSuite {
        identity: SuiteIdentity::of_doctests(&metadata, call.package, call.library),
        file: source(&registry.root, call.library),
        words: [doctests::rustdoc_program(&toolchain).into()].into_iter().chain(call.args).collect(),
        cwd: call.cwd,
        variables: build.of_doctests(call.package, call.library),
        harness: RustHarness::Rustdoc,
    }));
    suites.sort_by(|a, b| a.identity.id.cmp(&b.identity.id));
    let directories = [&metadata.target_directory].into_iter().chain(&metadata.build_directory);
    Ok(CompiledSuites {
        suites,
        directories: directories
            .map(|directory| crate::base::paths::resolve(directory.as_std_path()))
            .collect(),
        packages: metadata.packages.iter().map(|package| package.name.to_string()).collect(),
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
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
    fn add(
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
        for message in
            done.stdout.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
        {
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

fn binaries(root: &Path, build: &FinishedBuild, needed: &NeededTargets) -> Vec<CargoSuite> {
    let suite = |&(package, target): &(&Package, &Target)| {
        let artifact = build.built.executables.iter().find(|artifact| {
            artifact.profile.test
                && artifact.package_id == package.id
                && (&artifact.target.name, &artifact.target.kind) == (&target.name, &target.kind)
        })?;
        let executable = artifact.executable.as_ref()?.as_std_path();
        let manifest = std::fs::read_to_string(&package.manifest_path).unwrap_or_default();
        let identity = SuiteIdentity::of_target(build.metadata, package, target);
        Some(CargoSuite {
            file: source(root, target),
            words: runner(build.toolchain, target).iter().cloned().chain([executable.into()]).collect(),
            cwd: package.manifest_path.parent()?.into(),
            variables: build.of_binary(package, target, &identity.id, executable),
            harness: suite::harness(&manifest, target),
            identity,
        })
    };
    // A target whose required features are off has no binary.
    needed.binaries.iter().filter_map(suite).collect()
}

fn runner<'a>(toolchain: &'a Toolchain, target: &Target) -> &'a [std::ffi::OsString] {
    if target.is_proc_macro() { &toolchain.host.runner } else { &toolchain.target.runner }
}

fn source(root: &Path, target: &Target) -> Option<PathBuf> {
    target.src_path.as_std_path().strip_prefix(root).ok().map(Into::into)
}
