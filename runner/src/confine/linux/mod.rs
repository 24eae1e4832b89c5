//! Linux's layers. A new one is a file here and a line in [`LAYERS`].

mod grant_trials;
mod landlock;
mod namespaces;
mod observer;
mod owners;

use std::path::Path;

use super::ConfiningLayer;
use crate::base::paths::lies_in;
use crate::model::Layers;
use crate::policy::Policy;

/// The layers in the order in which they are set up. The observer follows namespaces and Landlock, because its filter
/// would stop their calls before anything could answer.
pub const LAYERS: &[&dyn ConfiningLayer] = &[
    &namespaces::NamespacesLayer,
    &landlock::LandlockLayer,
    &observer::ObserverLayer,
    &super::seatbelt::SeatbeltLayer,
];

/// Whether a layer that knows only folders leaves this path writable.
fn is_in_writable_folder(path: &Path, policy: &Policy, layers: Layers) -> bool {
    policy.writable_folders(layers).iter().any(|folder| lies_in(path, folder))
}
