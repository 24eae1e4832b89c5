//! Cargo, its configuration and its toolchain, as the caller has them in one folder.

use crate::sys::tether;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cargo_config2::{Config, ResolveOptions};
use cargo_metadata::Metadata;

use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::{self, Environment, Host};
use crate::kinds::BuildOptions;

/// The packages of the workspace in `folder`, without their dependencies.
pub fn workspace_metadata(host: &Host, folder: &Path) -> Result<Metadata> {
    CargoCommand::new(host, folder, &BuildOptions::default())?.metadata()
}

/// Runs Cargo in one folder.
#[derive(Clone)]
pub struct CargoCommand {
    pub program: PathBuf,
    pub folder: PathBuf,
    pub env: Environment,
}

impl CargoCommand {
    pub fn new(host: &Host, folder: &Path, options: &BuildOptions) -> Result<Self> {
        let program = host.var("CARGO").and_then(|cargo| host.which(cargo)).or_else(|| host.which("cargo"));
        let program = program.ok_or_else(|| {
            Error::setup("cannot build Cargo tests: there is no `cargo` on PATH")
                .help("install Rust, or give the family requires = [\"cargo\"] to skip it here")
        })?;
        let mut env = host.env.clone();
        // These are dropped: under `cargo xtask` they describe the xtask, and build scripts that watch them rerun.
        env.retain(|name, _| {
            !name
                .to_str()
                .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        });
        let directory = options.target_dir.as_deref().or(host.var("CARGO_TARGET_DIR").map(Path::new));
        env.extend(directory.map(|directory| ("CARGO_TARGET_DIR".into(), host.cwd.join(directory).into())));
        Ok(Self { program, folder: folder.to_owned(), env })
    }

    /// A command with its standard output captured and its status unchecked.
    pub fn command<S: Into<OsString>>(
        &self,
        program: &Path,
        args: impl IntoIterator<Item = S>,
    ) -> duct::Expression {
        tether::command(program, args.into_iter().map(Into::into))
            .dir(&self.folder)
            .full_env(&self.env)
            .stdout_capture()
            .unchecked()
    }

    pub fn metadata(&self) -> Result<Metadata> {
        let json = self.ask(&self.program, &["metadata", "--no-deps", "--format-version=1"])?;
        serde_json::from_str(&json).context(|| "cannot read what `cargo metadata` printed")
    }

    fn ask(&self, program: &Path, args: &[&str]) -> Result<String> {
        let shown = || format!("`{} {}`", program.file_name().unwrap_or_default().display(), args.join(" "));
        let done = self
            .command(program, args)
            .stderr_capture()
            .run()
            .context(|| format!("cannot run {}", shown()))?;
        if !done.status.success() {
            let said = String::from_utf8_lossy(&done.stderr);
            return Err(Error::new(ErrorClass::Build, format!("{} failed:\n{}", shown(), said.trim_end())));
        }
        Ok(String::from_utf8_lossy(&done.stdout).into_owned())
    }

    pub fn toolchain(&self, options: &BuildOptions) -> Result<Toolchain> {
        let load = |resolve: ResolveOptions| {
            Config::load_with_options(&self.folder, resolve.env(&self.env))
                .context(|| "cannot read Cargo's configuration")
        };
        let rustc = load(ResolveOptions::default())?.build.rustc.unwrap_or_else(|| "rustc".into());
        let search_path = self.env.get(std::ffi::OsStr::new("PATH")).map(OsString::as_os_str);
        let rustc = host::which(rustc.as_os_str(), search_path, &self.folder)
            .unwrap_or_else(|| self.program.with_file_name("rustc"));
        let printed = self.ask(&rustc, &["--print=sysroot", "--print=target-libdir"])?;
        let mut lines = printed.lines().map(Path::new);
        let (sysroot, libraries) =
            (lines.next().unwrap_or(Path::new("")), lines.next().unwrap_or(Path::new("")));
        let host = libraries.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();

        let config = load(ResolveOptions::default().host_triple(&*host))?;
        let platform = |triple: cargo_config2::TargetTripleRef| {
            let runner = config.runner(&triple).context(|| "cannot read Cargo's target runner")?;
            Ok(TargetPlatform {
                runner: runner
                    .into_iter()
                    .flat_map(|runner| [runner.path.into()].into_iter().chain(runner.args))
                    .collect(),
                libraries: sysroot.join("lib/rustlib").join(triple.triple()).join("lib"),
            })
        };
        let triples =
            config.build_target_for_config(&options.target).context(|| "cannot read Cargo's build target")?;
        let [triple] = &triples[..] else {
            return Err(
                Error::setup("Cargo's `build.target` names several platforms").help("pick one with --target")
            );
        };
        let (host, target) = (platform((&*host).into())?, platform(triple.clone())?);
        Ok(Toolchain { sysroot: sysroot.to_owned(), host, target, config })
    }
}

pub struct Toolchain {
    pub sysroot: PathBuf,
    /// Where the tests of proc macros run.
    pub host: TargetPlatform,
    pub target: TargetPlatform,
    pub config: Config,
}

pub struct TargetPlatform {
    pub runner: Vec<OsString>,
    /// The folder of the standard library.
    pub libraries: PathBuf,
}

impl Toolchain {
    /// The toolchain's own copy of a program, which needs no rustup and no home.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        Some(self.sysroot.join("bin").join(name)).filter(|path| host::is_executable(path))
    }
}
