//! `test --against`: does a change's test fail without the change, and what has the change broken?
//!
//! [`Comparison::begin`] reads the change before any test runs. Once the tests have run in the work tree,
//! [`Comparison::compare`] runs some of them again in checkouts of the base. Each such run is a *trial*:
//!
//! | The base, with | Runs | To tell |
//! |---|---|---|
//! | Nothing more | The tests that fail | `failed-before` from `broken` |
//! | The change's tests | The passing tests that are new or changed | `fixed` from `passes-on-base` |
//! | The whole change | Those that seem `fixed` | That they lacked only the fix |
//! | All but one hunk | All that pass | Which tests notice that hunk |
//!
//! A trial gets a new checkout, so that it does not meet what an earlier one has built or left. Only the third first
//! tries the checkout of the second, which is faster.
//!
//! - `change` holds the files, `changed_tests` and `definition` find the tests in them, and `hunks` splits the rest.
//! - `trial`, `trial_start` and `trial_run` carry a trial out, and `review` and `review_trials` decide on the next.
//! - `verdicts`, `failure` and `messages` judge the results.
//! - `guarding` says whether the base's registry is safe to use.

mod change;
mod changed_tests;
mod definition;
mod failure;
mod guarding;
mod hunks;
mod messages;
mod review;
mod review_trials;
mod trial;
pub mod trial_run;
mod trial_start;
mod verdicts;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::change::{ReviewedChange, TreeEntry};
use self::review::Review;
pub use self::trial::TrialSettings;
use self::trial_start::LentCheckout;
use crate::base::error::{Error, Result};
use crate::base::git;
use crate::base::host::Host;
use crate::checkout::{CheckoutPurpose, CommitCheckout, WorkTree};
use crate::config::Registry;
use crate::model::{TestCase, TestOutcome};
use crate::project::remark;
use crate::report::{Report, Terminal};
use crate::select::MergeBase;

const LARGEST_SAMPLE: u64 = 1 << 20;

const FOR_A_COMPARISON: CheckoutPurpose = CheckoutPurpose {
    folder_prefix: "against",
    say: |line| remark(line),
    waiting_message: "waiting for another `--against` in this repository",
    alternative: "run without --against",
};

/// What the command line asks of a comparison.
pub struct ComparisonRequest {
    pub base: MergeBase,
    pub each_hunk: bool,
    pub settings: TrialSettings,
    /// The user's arguments of `tripline test`, from which each trial takes its variables and flags.
    pub arguments: Vec<OsString>,
    /// The full paths of what the command itself writes.
    pub own_files: Vec<PathBuf>,
}

pub struct Comparison<'a> {
    host: &'a Host,
    registry: &'a Registry,
    base: MergeBase,
    each_hunk: bool,
    settings: TrialSettings,
    arguments: Vec<OsString>,
    /// The tree in which the tests run first. The paths below are relative to its top.
    tree: WorkTree,
    /// The developer's own tree, if [`Self::tree`] is the hook's checkout.
    pushed_from: Option<WorkTree>,
    registry_file: PathBuf,
    base_has_registry: bool,
    change: ReviewedChange,
    /// The files of the change that belong to its tests. The others are the fix.
    test_files: BTreeSet<PathBuf>,
    last_checkout: RefCell<Option<LentCheckout>>,
}

impl<'a> Comparison<'a> {
    pub fn begin(host: &'a Host, registry: &'a Registry, request: ComparisonRequest) -> Result<Self> {
        let ComparisonRequest { base, each_hunk, settings, arguments, own_files } = request;
        let top = git::work_tree(&registry.root)?;
        let Ok(registry_file) = registry.path.strip_prefix(&top) else {
            return Err(Error::setup(format!("{} lies outside the repository", registry.path.display())));
        };
        CommitCheckout::clear_abandoned(host, FOR_A_COMPARISON, &top);
        let read_tree = |top| WorkTree::read(top, own_files.iter().map(PathBuf::as_path));
        let tree = read_tree(&top)?;
        let pushed_from = host.developers_tree.as_deref().map(read_tree).transpose()?;

        let mut change = ReviewedChange::read(&tree, &base.commit, &own_files)?;
        let base_has_registry = git::has_file(&top, &base.commit, registry_file)?;
        if !base_has_registry {
            change.add_new(registry_file)?;
        }
        let test_files = changed_tests::test_files(&change, registry, &top)?;
        let registry_file = registry_file.to_owned();
        Ok(Self {
            host,
            registry,
            base,
            each_hunk,
            settings,
            arguments,
            tree,
            pushed_from,
            registry_file,
            base_has_registry,
            change,
            test_files,
            last_checkout: RefCell::default(),
        })
    }

    /// Runs the trials, and adds what they show to the report. `outcomes` are those of the `planned` tests.
    pub fn compare(
        &self,
        planned: &[TestCase],
        outcomes: &[TestOutcome],
        report: &mut Report,
        terminal: &mut Terminal,
    ) {
        Review::new(self, planned, outcomes, terminal).run(report);
        self.last_checkout.take();
    }

    fn files(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<(&Path, &TreeEntry)> {
        let all = self.change.files.iter().map(|(file, changed)| (file.as_path(), &changed.now));
        all.filter(|(file, _)| is_wanted(file)).collect()
    }

    fn fix(&self) -> impl Iterator<Item = (&PathBuf, &TreeEntry)> {
        let all = self.change.files.iter().map(|(file, changed)| (file, &changed.now));
        all.filter(|(file, _)| !self.test_files.contains(*file))
    }

    /// A key by which the base's registry guards the test otherwise than the work tree's does.
    fn changed_guard(&self, test: &TestCase) -> Option<&'static str> {
        let registry = self.change.files.get(&self.registry_file)?;
        if !self.base_has_registry {
            return None;
        }
        let mut ids = test.case_ids();
        ids.push(test.id.clone());
        guarding::difference(
            registry.now.content(),
            &registry.content_on_base(),
            &self.registry.families[test.family].name,
            &ids,
        )
    }

    /// What shows a test that the developer has this ignored file. A large file is empty, and so is a folder but for a
    /// marker. A test that looks into that folder is then seen to miss what it holds.
    fn sample_of(&self, file: &Path) -> (PathBuf, TreeEntry) {
        let top = &self.developers_tree().top;
        let empty = TreeEntry::File { content: Vec::new(), is_executable: false };
        match top.join(file).metadata() {
            Ok(found) if found.is_dir() => (file.join(".tripline"), empty),
            Ok(found) if found.len() <= LARGEST_SAMPLE => {
                (file.to_owned(), TreeEntry::read(top, file).unwrap_or(empty))
            }
            _ => (file.to_owned(), empty),
        }
    }

    fn developers_tree(&self) -> &WorkTree {
        self.pushed_from.as_ref().unwrap_or(&self.tree)
    }
}
