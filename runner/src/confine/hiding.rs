//! How a set of layers hides a policy's secrets.

use std::path::Path;

use rustix::fs::Access;

use super::blinding::is_guard_blinded;
use crate::base::paths::lies_in;
use crate::model::{Guard, Layer, Layers};
use crate::policy::{Policy, Secret};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hiding {
    /// By a mount over each, by Landlock's grants on all else, or by seatbelt. It costs a test nothing.
    ByKernel,
    /// Landlock alone would not do, so the observer stops every open.
    ByObserver,
    /// For one secret at least.
    Impossible,
}

impl Hiding {
    pub fn of(policy: &Policy, layers: Layers) -> Self {
        let (secrets, observes) = (policy.hidden_secrets(), layers.contains(Layer::Observer));
        let is_beyond_landlock = || within_landlocks_reach(policy, layers).count() < secrets.len();
        match () {
            _ if layers.intersects(Layer::Namespaces | Layer::Seatbelt) => Self::ByKernel,
            _ if !layers.contains(Layer::Landlock) => Self::Impossible,
            _ if is_beyond_landlock() => {
                if observes {
                    Self::ByObserver
                } else {
                    Self::Impossible
                }
            }
            _ if observes && secrets.iter().any(|secret| secret.is_come_across) => Self::ByObserver,
            _ => Self::ByKernel,
        }
    }
}

/// What the layers are to hide.
pub fn to_hide(policy: &Policy) -> &[Secret] {
    if is_guard_blinded(Guard::Secrets) { &[] } else { policy.hidden_secrets() }
}

/// Landlock can only grant what lies beside the way to a secret, entry by entry. So every folder on that way must
/// be listed, and a test could not read a file that it makes in one.
pub fn within_landlocks_reach(policy: &Policy, layers: Layers) -> impl Iterator<Item = &Path> {
    let writable = policy.writable_folders(layers);
    policy.hidden_secrets().iter().map(|secret| &*secret.path).filter(move |secret| {
        !writable.iter().any(|folder| lies_in(secret, folder))
            && secret.ancestors().skip(1).all(|folder| rustix::fs::access(folder, Access::READ_OK).is_ok())
    })
}
