//! The fixed vocabulary that the registry, the command line and the reports share.
//!
//! Users see these types: their variants are the words in files and flags, and their doc comments appear in the JSON
//! schemas and in `--help`.

use enumflags2::{BitFlags, bitflags};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// A kind of escape that tripline looks for.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Guard {
    Home,
    Checkout,
    Session,
    Signal,
    Network,
    Secrets,
    Leak,
    Env,
}

/// A kernel mechanism that confines tests.
#[bitflags]
#[repr(u8)]
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Layer {
    Namespaces,
    Landlock,
    Observer,
    /// For macOS.
    Seatbelt,
}

// With the width left to its default, rustc 1.95 crashes on a closure that captures a set.
pub type Layers = BitFlags<Layer, u8>;

/// A terminal multiplexer that has labs.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Tool {
    Herdr,
    Tmux,
}

impl Guard {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Layer {
    /// Linux's layers. Reports on every system say which of them were missing.
    pub const USUAL: Layers = enumflags2::make_bitflags!(Layer::{Namespaces | Landlock | Observer});

    /// Names a program that plays `sandbox-exec`, by which seatbelt is tested on any system.
    pub const SEATBELT_STAND_IN: &str = "TRIPLINE_SANDBOX_EXEC";

    /// The layers that are on unless a family switches them off. Only a Mac, or an imitation of one, adds seatbelt.
    pub fn on_by_default() -> Layers {
        let is_mac = cfg!(target_os = "macos") || std::env::var_os(Self::SEATBELT_STAND_IN).is_some();
        if is_mac { Self::USUAL | Self::Seatbelt } else { Self::USUAL }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Tool {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    /// Others' loopback servers and remote hosts are off limits.
    #[default]
    Guarded,
    /// A loopback of its own and nothing else.
    Private,
    /// No guard.
    Host,
}

/// How the observer stops a test's calls to look at them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mechanism {
    /// Seccomp user notification: quick, but a signal can interrupt a call that waits for it.
    #[default]
    Notify,
    /// Never interrupted, but slower, and it shuts out debuggers.
    Ptrace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pass,
    Fail,
    Skip,
    Timeout,
    Tripped,
    Cancelled,
    /// Under `--cached`: it did not run, as it has passed before with the same inputs.
    Cached,
}

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Timeout | Self::Tripped)
    }
}

/// What became of the violation that the run committed against a decoy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Control")]
pub enum ControlState {
    Fired,
    /// The guard missed it, which fails the run.
    Silent,
    /// The host or the project cannot have this guard.
    Unavailable,
    /// No test that ran asked for this guard.
    Unarmed,
}
