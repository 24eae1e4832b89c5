//! The registry's `version` key.
//!
//! Both versions have the same keys, defaults and behaviour. They differ only in syntax: version 1 has no `${NAME}` in
//! `env.set`. That is dealt with as the file is read, so no code outside `config` knows the version.

use toml::de::DeTable;

use super::RegistrySource;
use crate::base::error::Result;
use crate::model::template;

/// The version that `init` writes, and the newest that can be read.
pub const NEWEST_VERSION: i64 = 2;

#[derive(Debug, Clone, Copy)]
pub(super) struct RegistryVersion(i64);

impl RegistryVersion {
    pub fn read(source: &RegistrySource, document: &DeTable) -> Result<Self> {
        let help = format!("start the file with `version = {NEWEST_VERSION}`");
        let Some(version) = document.get("version") else {
            let why =
                if source.text.trim().is_empty() { "the file is empty" } else { "`version` is missing" };
            return Err(source.error(&(0..0), why).help(help));
        };
        let integer = version.get_ref().as_integer();
        let number = integer.and_then(|integer| i64::from_str_radix(integer.as_str(), integer.radix()).ok());
        match number {
            Some(known @ 1..=NEWEST_VERSION) => Ok(Self(known)),
            Some(newer) if newer > NEWEST_VERSION => Err(source
                .error(&version.span(), format!("version {newer} is newer than this tripline can read"))
                .help(format!("upgrade tripline; this one reads up to version {NEWEST_VERSION}"))),
            _ => Err(source.error(&version.span(), "this is not a version of the format").help(help)),
        }
    }

    /// Turns a value of `env.set`, as this version spells it, into a [template](crate::model::template).
    pub fn to_template(self, value: String) -> String {
        if self.0 == 1 { template::literal(&value) } else { value }
    }
}
