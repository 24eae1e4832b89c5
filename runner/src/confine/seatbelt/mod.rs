//! Seatbelt, macOS's sandbox. It stops what the policy refuses, and reports nothing.
//!
//! `sandbox-exec` starts the whole worker, so that a test's steps and labs can signal each other, and the profile is
//! compiled once. [`profile`] writes that profile, and [`fitness`] checks that a correct test can work under it.

mod fitness;
mod profile;
pub mod ruling;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitStatus};

use super::{Confinement, ConfiningLayer, Strength};
use crate::base::host::Environment;
use crate::model::{FileChange, Guard, Layer, Layers, Obstacle, Refusal};
use crate::policy::{Decision, Policy};

pub struct SeatbeltLayer;

impl ConfiningLayer for SeatbeltLayer {
    fn layer(&self) -> Layer {
        Layer::Seatbelt
    }

    fn strength(&self, guard: Guard) -> Strength {
        match guard {
            Guard::Home | Guard::Session | Guard::Signal | Guard::Network | Guard::Secrets => {
                Strength::StopsSilently
            }
            // A profile is too small to list the tracked files.
            Guard::Checkout | Guard::Leak | Guard::Env => Strength::None,
        }
    }

    fn rules_out(&self, change: &FileChange, _: Decision, policy: &Policy, _: Layers) -> bool {
        ruling::rules_out_change(change, policy)
    }

    fn in_worker(&self, confinement: &Confinement, _: &Path, _: u32) -> Result<(), Refusal> {
        if confinement.policy.has_unlisted_servers {
            return Err(Obstacle::UnlistedServers.to(Layer::Seatbelt));
        }
        fitness::check(&confinement.policy)
    }
}

/// The path of `sandbox-exec` or of its stand-in, if this host has one.
pub fn launcher(env: &Environment) -> Option<&Path> {
    let real = cfg!(target_os = "macos").then_some("/usr/bin/sandbox-exec".as_ref());
    env.get(OsStr::new(Layer::SEATBELT_STAND_IN)).map(Path::new).or(real)
}

/// Runs this program under the policy's profile.
pub fn command(launcher: &Path, policy: &Policy) -> std::io::Result<Command> {
    let profile::ProfileText { text, parameters } = profile::render(policy);
    let mut command = Command::new(launcher);
    for parameter in parameters {
        command.arg("-D").arg(parameter);
    }
    command.arg("-p").arg(text).arg(std::env::current_exe()?);
    Ok(command)
}

/// Why the launcher ended before its worker sent a message. The codes are those of `sandbox-exec`.
pub fn refusal(status: ExitStatus) -> Refusal {
    match status.code() {
        Some(65) => Obstacle::ProfileRejected.to(Layer::Seatbelt),
        Some(71) => Obstacle::InAnotherSandbox.to(Layer::Seatbelt),
        _ => Obstacle::NoSandboxExec.to(Layer::Seatbelt).because(status),
    }
}
