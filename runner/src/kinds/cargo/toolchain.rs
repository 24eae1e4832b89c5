//! Cargo, its configuration and its toolchain, as the caller has them in one folder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Target};

use super::config::CargoConfig;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::{self, Environment, Host};
use crate::kinds::BuildOptions;
use crate::sys::tether;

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
        env.retain(|name, _| !describes_a_package(name));
        let directory = options.target_dir.as_deref().or(host.var("CARGO_TARGET_DIR").map(Path::new));
        if let Some(directory) = directory {
            env.insert("CARGO_TARGET_DIR".into(), host.cwd.join(directory).into());
        }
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

    /// Runs a program, and returns its standard output if it succeeds.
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

    /// Asks rustc and Cargo's configuration about the toolchain that builds in this folder.
    pub fn toolchain(&self, options: &BuildOptions) -> Result<Toolchain> {
        let config = CargoConfig::load(&self.folder, &self.env)?;
        let printed = self.ask(&self.rustc(&config), &["--print=sysroot", "--print=target-libdir"])?;
        let mut lines = printed.lines();
        let sysroot = Path::new(lines.next().unwrap_or_default());
        // This folder is `SYSROOT/lib/rustlib/TRIPLE/lib`.
        let host_libraries = Path::new(lines.next().unwrap_or_default());
        let host_triple =
            host_libraries.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();

        let named = match &options.target {
            Some(target) => vec![target.clone()],
            None => config.build_targets(),
        };
        let host = self.platform(&config, sysroot, &host_triple)?;
        let target = match &named[..] {
            [] => host.clone(),
            [name] if name == "host-tuple" => host.clone(),
            [name] => self.platform(&config, sysroot, name)?,
            _ => {
                return Err(Error::setup("Cargo's `build.target` names several platforms")
                    .help("pick one with --target"));
            }
        };
        Ok(Toolchain { sysroot: sysroot.to_owned(), host, target, config })
    }

    /// `target` is a platform's name, or the path of a JSON file that describes one.
    fn platform(&self, config: &CargoConfig, sysroot: &Path, target: &str) -> Result<TargetPlatform> {
        let file_name = target.rsplit('/').next().unwrap_or(target);
        let triple = file_name.strip_suffix(".json").unwrap_or(file_name);
        let cfgs_under = |flags: &[String]| {
            let mut args = vec!["--print=cfg", "--target", target];
            args.extend(flags.iter().map(String::as_str));
            Ok(self.ask(&self.rustc(config), &args)?.lines().flat_map(str::parse).collect())
        };
        Ok(TargetPlatform {
            runner: config.runner(triple, cfgs_under)?,
            libraries: sysroot.join("lib/rustlib").join(triple).join("lib"),
        })
    }

    /// The rustc that Cargo would run.
    fn rustc(&self, config: &CargoConfig) -> PathBuf {
        let name = config.tool("rustc").unwrap_or_else(|| "rustc".into());
        let search_path = self.env.get(OsStr::new("PATH")).map(OsString::as_os_str);
        let found = host::which(name.as_os_str(), search_path, &self.folder);
        found.unwrap_or_else(|| self.program.with_file_name("rustc"))
    }
}

/// Cargo must not inherit such variables. Under `cargo xtask` they describe the xtask, and build scripts that watch
/// them would run again.
fn describes_a_package(variable: &OsStr) -> bool {
    variable
        .to_str()
        .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
}

pub struct Toolchain {
    pub sysroot: PathBuf,
    host: TargetPlatform,
    target: TargetPlatform,
    pub config: CargoConfig,
}

#[derive(Clone)]
pub struct TargetPlatform {
    /// The words that Cargo's configuration puts before a test binary, such as an emulator. There may be none.
    pub runner: Vec<OsString>,
    /// The folder of the standard library.
    pub libraries: PathBuf,
}

impl Toolchain {
    /// The platform on which a target's tests run. A proc macro is always built for the host.
    pub fn platform_of(&self, target: &Target) -> &TargetPlatform {
        if target.is_proc_macro() { &self.host } else { &self.target }
    }

    /// The toolchain's own copy of a program, which needs no rustup and no home.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        Some(self.sysroot.join("bin").join(name)).filter(|path| host::is_executable(path))
    }
}
