//! The progress bar, with the tests that are running.

use std::time::Duration;

use anstyle::Style;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::TestResult;
use super::counts::Counts;
use crate::base::text;

/// The bar clears itself from the screen when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    counts: Counts,
    /// The ids of the running tests. The oldest comes first, as that is the one which a user waits for.
    running: Vec<String>,
}

impl Progress {
    /// Returns `None` where standard error cannot show a bar.
    pub fn start(tests: usize, label: Style) -> Option<Self> {
        let template = format!(
            "{label}     Running{label:#} [{{elapsed_precise:>9}}] [{{bar:20}}] {{pos}}/{{len}}{{prefix}}\n{:13}{{wide_msg}}",
            ""
        );
        let bar = ProgressBar::with_draw_target(Some(tests as u64), ProgressDrawTarget::stderr())
            .with_style(ProgressStyle::with_template(&template).ok()?.progress_chars("=> "));
        if bar.is_hidden() {
            return None;
        }
        bar.enable_steady_tick(Duration::from_millis(100));
        Some(Self { bar, counts: Counts::default(), running: Vec::new() })
    }

    pub fn started(&mut self, id: &str) {
        self.running.push(id.to_owned());
        self.show_running();
    }

    /// Takes a test off the list without counting it, as between two attempts.
    pub fn stopped(&mut self, id: &str) {
        self.running.retain(|running| running != id);
        self.show_running();
    }

    pub fn finished(&mut self, test: &TestResult) {
        self.counts.add(test);
        if test.status.is_failure() {
            self.bar.set_prefix(format!(", {} failed", self.counts.finished() - self.counts.passed));
        }
        self.bar.inc(1);
        self.stopped(&test.id);
    }

    /// Prints whole lines above the bar.
    pub fn print(&self, lines: &str) {
        self.bar.println(lines);
    }

    fn show_running(&self) {
        self.bar.set_message(text::one_line(&self.running.join(", ")).into_owned());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
