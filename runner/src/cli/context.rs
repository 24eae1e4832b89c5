//! What every command starts from.

use std::ffi::OsString;
use std::path::PathBuf;

use super::needless_flags;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;
use crate::kinds;
use crate::project::{PushRun, remark};

#[derive(Clone)]
pub struct CommandContext {
    pub host: Host,
    /// The value of `--registry`.
    pub registry: Option<PathBuf>,
    /// Present in the run that the hook starts.
    pub push: Option<PushRun>,
    /// Present in a run that `--against` starts: the file that says what to run.
    pub trial: Option<PathBuf>,
    /// The command line, without the program's name.
    pub words: Vec<OsString>,
}

impl CommandContext {
    /// Reads the registry, and prints its warnings.
    pub fn load_registry(&self) -> Result<Registry> {
        let registry = Registry::load(&self.host, self.registry.as_deref(), &kinds::syntaxes())?;
        for warning in registry.warnings.iter().chain(&needless_flags::warnings_on_args(&registry)) {
            remark(format_args!("warning: {warning}"));
        }
        Ok(registry)
    }

    /// How the user calls this program.
    pub fn program_name(&self) -> &'static str {
        if self.host.exe.ends_with("xtask") { "cargo xtask" } else { "tripline" }
    }
}
