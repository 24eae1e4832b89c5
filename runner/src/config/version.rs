//! The version of the registry's format.

use strum::{FromRepr, VariantArray};
use toml::de::DeTable;

use super::RegistrySource;
use crate::base::error::Result;

/// Chooses defaults, as a Rust edition does. Every key works in every version.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, FromRepr, VariantArray)]
#[repr(u8)]
pub enum RegistryVersion {
    #[default]
    V1 = 1,
    V2 = 2,
}

impl RegistryVersion {
    pub const NEWEST: Self = Self::VARIANTS[Self::VARIANTS.len() - 1];
    /// What a new registry starts with.
    pub const FOR_NEW_FILES: Self = Self::V2;

    pub const fn number(self) -> u8 {
        self as u8
    }

    /// The default of `in-pane`.
    pub fn puts_labs_in_a_pane(self) -> bool {
        self >= Self::V2
    }

    /// Whether a Rust test passes that calls `exit(0)` before its result.
    pub fn forgives_an_early_exit(self) -> bool {
        self < Self::V2
    }

    /// Whether remote hosts, the built-in secrets and the checkout's set-up files are guarded.
    pub fn guards_what_tests_reach(self) -> bool {
        self >= Self::V2
    }

    /// Whether the sandbox's HOME shows what toolchains need, in place of variables that lead to the real one.
    pub fn furnishes_home(self) -> bool {
        self >= Self::V2
    }

    /// Whether pytest's tests are forked by default, and their coverage is summed up.
    pub fn runs_pytest_as_one(self) -> bool {
        self >= Self::V2
    }

    /// Whether the pre-push hook passes `--cached`.
    pub fn caches_pushes(self) -> bool {
        self >= Self::V2
    }

    pub fn expands_variables(self) -> bool {
        self >= Self::V2
    }

    pub(super) fn read(source: &RegistrySource, document: &DeTable) -> Result<Self> {
        let help = format!("start the file with `version = {}`", Self::FOR_NEW_FILES.number());
        let Some(version) = document.get("version") else {
            let why =
                if source.text.trim().is_empty() { "the file is empty" } else { "`version` is missing" };
            return Err(source.error(&(0..0), why).help(help));
        };
        let number = version.get_ref().as_integer();
        let number = number.and_then(|number| i64::from_str_radix(number.as_str(), number.radix()).ok());
        let newest = Self::NEWEST.number();
        match number {
            Some(newer) if newer > newest.into() => Err(source
                .error(&version.span(), format!("version {newer} is newer than this tripline can read"))
                .help(format!("upgrade tripline; this one reads up to version {newest}"))),
            _ => number.and_then(|number| Self::from_repr(number.try_into().ok()?)).ok_or_else(|| {
                source.error(&version.span(), "this is not a version of the format").help(help)
            }),
        }
    }
}
