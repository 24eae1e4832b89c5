//! What every command starts from.

use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;
use crate::kinds;

pub struct CommandContext {
    pub host: Host,
    /// The value of `--registry`.
    pub registry: Option<PathBuf>,
}

impl CommandContext {
    pub fn load_registry(&self) -> Result<Registry> {
        Registry::load(&self.host, self.registry.as_deref(), &kinds::syntaxes())
    }

    /// How the user calls this program.
    pub fn program_name(&self) -> &'static str {
        if self.host.exe.ends_with("xtask") { "cargo xtask" } else { "tripline" }
    }
}
