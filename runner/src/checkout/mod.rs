//! A faithful checkout of one commit, in which tests get the work tree's tools but none of its code.
//!
//! A plain `git worktree add` is not enough to test a commit. The new folder lacks the virtualenv and the
//! `node_modules` that the tests need, and an editable install, a link or a variable would lead them back to the
//! code in the developer's work tree. Read this folder in the order in which a caller uses it:
//!
//! 1. [`WorkTree`] lists what the work tree holds beside the commit's files.
//! 2. [`CommitCheckout`] checks the commit out, and removes the checkout when it is dropped.
//! 3. [`DeveloperTools`] finds the installed packages and programs, and lends them to the checkout (`lending`).
//! 4. [`LeftOut`] names what was not lent, in case a test missed it.
//! 5. [`WorkTreeReads`] tells whether a test has reached the work tree's code all the same.
//!
//! `relocation` maps a path of the work tree to the checkout, and `mirror` rebuilds a folder with that map.
//! `cargo`, `node`, `python`, `installed` and `module_path` know one ecosystem each.
//!
//! `other_code` uses the same knowledge for a run without a checkout, which must not test another work tree's code.
//!
//! Nothing here knows why a commit is tested. The command that asks describes itself with a [`CheckoutPurpose`].

mod cargo;
mod commit_checkout;
mod family_text;
mod files;
mod installed;
mod leads;
mod left_out;
mod lending;
mod mirror;
mod module_path;
mod node;
mod other_code;
mod python;
mod python_path;
mod relocation;
mod tools;
mod work_tree;
mod work_tree_reads;

pub use self::commit_checkout::CommitCheckout;
pub use self::files::have_same_content;
pub use self::left_out::{LeftOut, quoted_list};
pub use self::other_code::{OtherCodeWatch, require_own_code, with_own_programs};
pub use self::tools::DeveloperTools;
pub use self::work_tree::WorkTree;
pub use self::work_tree_reads::{WorkTreeReads, problem_of_reads, save_reads};

/// What differs between the commands that check a commit out.
#[derive(Clone, Copy)]
pub struct CheckoutPurpose {
    /// Starts the name of the checkout's folder, so that two commands never share one.
    pub folder_prefix: &'static str,
    /// Prints one line for the user.
    pub say: fn(&str),
    /// The line to print while another process of the same command has the checkout.
    pub waiting_message: &'static str,
    /// How the user can do without a checkout. It ends the help of an error, after "or".
    pub alternative: &'static str,
}
