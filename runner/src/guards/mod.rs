//! The guards that need no kernel help, the controls that show that every guard fires, and what a run may claim.

pub mod attribution;
pub mod checkout;
pub mod claims;
pub mod control;
pub mod culprit;
pub mod daemons;
pub mod declared;
mod home;
pub mod litter;
pub mod own_files;
mod set_up;
pub mod shims;
mod stamps;
pub mod watch;
