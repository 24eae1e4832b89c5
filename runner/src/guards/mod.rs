//! The guards that need no help from the kernel, the controls, and what a run may claim.
//!
//! A guard is one thing that tripline protects, such as the home or the checkout. The layers in `confine` stop a
//! violation as it happens. This folder finds the violations that no layer stopped, and checks that each guard works.
//!
//! A run uses these modules in this order:
//!
//! 1. [`control`] lays out decoys and [`culprit`] violates every guard against them. If a guard misses its violation,
//!    no test starts.
//! 2. [`watch`] takes a first look at the home, the [`checkout`], the live sessions and the [`declared`] ones.
//! 3. While a test runs, its worker uses [`daemons`], [`shims`] and [`git_trace`]. Afterwards [`litter`] checks for
//!    files that the test left in the checkout.
//! 4. [`watch`] looks again. [`own_files`] drops the changes that are accounted for, and [`attribution`] decides
//!    whether a test may have made the others. For those, [`backups`] writes the old content out.
//! 5. [`claims`] works out what the report may say of each guard.

pub mod attribution;
pub mod backups;
pub mod checkout;
pub mod claims;
pub mod control;
pub mod culprit;
pub mod daemons;
pub mod declared;
pub mod git_trace;
mod home;
mod ignored;
pub mod litter;
mod local_files;
mod neighbours;
pub mod own_files;
pub mod shims;
mod stamps;
pub mod watch;
