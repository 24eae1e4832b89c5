//! How a set of layers hides a policy's secrets.

use std::path::Path;

use rustix::fs::Access;

use super::blinding::is_guard_blinded;
use crate::base::paths::lies_in;
use crate::model::{Guard, Layer, Layers};
use crate::policy::{Policy, Secret};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hiding {
    /// A mount over each secret, Landlock's grants on all else, or seatbelt hides the secrets. This costs a test no
    /// time.
    ByKernel,
    /// Landlock is missing, or would not do alone, so the observer stops every open.
    ByObserver,
    /// These layers cannot hide every secret.
    Impossible,
}

impl Hiding {
    pub fn of(policy: &Policy, layers: Layers) -> Self {
        if layers.intersects(Layer::Namespaces | Layer::Seatbelt) {
            return Self::ByKernel;
        }
        let secrets = policy.hidden_secrets();
        let has_observer = layers.contains(Layer::Observer);
        if !layers.contains(Layer::Landlock) || hideable_by_landlock(policy, layers).count() < secrets.len() {
            return if has_observer { Self::ByObserver } else { Self::Impossible };
        }
        // Landlock makes an open fail, while the observer shows an empty file. That matters for a secret which tools
        // open without being asked to.
        if has_observer && secrets.iter().any(|secret| secret.is_read_in_passing) {
            return Self::ByObserver;
        }
        Self::ByKernel
    }
}

/// What the layers are to hide.
pub fn to_hide(policy: &Policy) -> &[Secret] {
    if is_guard_blinded(Guard::Secrets) { &[] } else { policy.hidden_secrets() }
}

/// The secrets that Landlock can hide.
///
/// Landlock has no rule that denies. It hides a secret by granting every other entry of each folder above that secret.
/// So each of those folders must be listable. None may be writable, as a test could not read a file that it made there.
pub fn hideable_by_landlock(policy: &Policy, layers: Layers) -> impl Iterator<Item = &Path> {
    let writable = policy.writable_folders(layers);
    policy.hidden_secrets().iter().map(|secret| &*secret.path).filter(move |secret| {
        !writable.iter().any(|folder| lies_in(secret, folder))
            && secret.ancestors().skip(1).all(|folder| rustix::fs::access(folder, Access::READ_OK).is_ok())
    })
}
