//! Cargo, its configuration and its toolchain, as the caller has them in one folder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use cargo_config2::{Config, ResolveOptions, TargetTripleRef};
use cargo_metadata::{Metadata, Target};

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
        let printed = self.ask(&self.rustc()?, &["--print=sysroot", "--print=target-libdir"])?;
        let mut lines = printed.lines();
        let sysroot = Path::new(lines.next().unwrap_or_default());
        // This folder is `SYSROOT/lib/rustlib/TRIPLE/lib`.
        let host_libraries = Path::new(lines.next().unwrap_or_default());
        let host_triple =
            host_libraries.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();

        let config = self.load_config(ResolveOptions::default().host_triple(&*host_triple))?;
        let triples =
            config.build_target_for_config(&options.target).context(|| "cannot read Cargo's build target")?;
        let [target_triple] = &triples[..] else {
            return Err(
                Error::setup("Cargo's `build.target` names several platforms").help("pick one with --target")
            );
        };
        let host = TargetPlatform::new(&config, sysroot, &(&*host_triple).into())?;
        let target = TargetPlatform::new(&config, sysroot, target_triple)?;
        Ok(Toolchain { sysroot: sysroot.to_owned(), host, target, config })
    }

    /// The rustc that Cargo would run.
    fn rustc(&self) -> Result<PathBuf> {
        let name = self.load_config(ResolveOptions::default())?.build.rustc.unwrap_or_else(|| "rustc".into());
        let search_path = self.env.get(OsStr::new("PATH")).map(OsString::as_os_str);
        let found = host::which(name.as_os_str(), search_path, &self.folder);
        Ok(found.unwrap_or_else(|| self.program.with_file_name("rustc")))
    }

    fn load_config(&self, options: ResolveOptions) -> Result<Config> {
        Config::load_with_options(&self.folder, options.env(&self.env))
            .context(|| "cannot read Cargo's configuration")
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
    pub config: Config,
}

pub struct TargetPlatform {
    /// The words that Cargo's configuration puts before a test binary, such as an emulator. There may be none.
    pub runner: Vec<OsString>,
    /// The folder of the standard library.
    pub libraries: PathBuf,
}

impl TargetPlatform {
    fn new(config: &Config, sysroot: &Path, triple: &TargetTripleRef) -> Result<Self> {
        let mut runner = Vec::new();
        if let Some(configured) = config.runner(triple).context(|| "cannot read Cargo's target runner")? {
            runner.push(configured.path.into());
            runner.extend(configured.args);
        }
        Ok(Self { runner, libraries: sysroot.join("lib/rustlib").join(triple.triple()).join("lib") })
    }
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
