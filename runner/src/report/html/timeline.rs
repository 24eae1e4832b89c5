//! When each test ran: a chart for each run, with a row for each slot, all on one scale.

use std::collections::BTreeMap;

use super::{class, each, line};
use crate::base::text;
use crate::report::digest::Tone;
use crate::report::{Report, TestResult, digest};

struct Bar<'a> {
    /// The test's place in the report.
    index: usize,
    start_ms: u64,
    test: &'a TestResult,
}

pub fn render(report: &Report) -> String {
    let mut runs: BTreeMap<usize, BTreeMap<usize, Vec<Bar>>> = BTreeMap::new();
    let mut span_ms = digest::duration_ms(report).max(1);
    for (index, test) in report.tests.iter().enumerate() {
        let Some(place) = test.placement else { continue };
        let slot = runs.entry(place.run).or_default().entry(place.slot).or_default();
        slot.push(Bar { index, start_ms: place.start_ms, test });
        span_ms = span_ms.max(place.start_ms.saturating_add(test.duration_ms));
    }
    if runs.is_empty() {
        return String::new();
    }
    let percent = |ms: u64| format!("{:.3}%", ms as f64 * 100.0 / span_ms as f64);
    let step = tick_step_ms(span_ms);
    let ticks = each((0..=span_ms / step).map(|tick| tick * step), |ms| {
        format!(r#"<span style="left:{}">{}s</span>"#, percent(ms), ms as f64 / 1000.0)
    });
    let charts = each(report.runs.iter().enumerate(), |(index, run)| {
        let slots = || runs.get(&index).into_iter().flat_map(BTreeMap::values);
        let rows = each(slots(), |bars| {
            format!(r#"<div class="slot">{}</div>"#, each(bars, |bar| bar.render(percent)))
        });
        format!(
            r#"<h3>{} <span class="quiet">{} · {}</span></h3><div class="chart{}" style="--step:{}">{rows}</div>"#,
            line(&run.title()),
            text::counted(slots().map(Vec::len).sum(), "test", "tests"),
            digest::seconds(run.duration_ms),
            if slots().count() > 8 { " dense" } else { "" },
            percent(step),
        )
    });
    let key = [(Tone::Good, "passed"), (Tone::Warning, "flaky, skipped or cancelled"), (Tone::Bad, "failed")];
    let key = each(key, |(tone, what)| format!(r#"<span class="{}">{what}</span>"#, class(tone)));
    format!(
        r#"<p class="key quiet">{key}Each row is a slot. Point at a bar for its test.</p>{charts}<div class="axis">{ticks}</div>"#
    )
}

impl Bar<'_> {
    fn render(&self, percent: impl Fn(u64) -> String) -> String {
        let (tone, outcome) = digest::outcome(self.test);
        let linked = self.test.status.is_failure() || self.test.is_flaky();
        format!(
            r#"<a class="{}" style="left:{};width:calc({} - 1px)" title="{outcome} {} {}"{}></a>"#,
            class(tone),
            percent(self.start_ms),
            percent(self.test.duration_ms),
            digest::seconds(self.test.duration_ms),
            line(&self.test.id),
            if linked { format!(r##" href="#test-{}""##, self.index) } else { String::new() },
        )
    }
}

/// The smallest round number that cuts the span into at most eight parts.
fn tick_step_ms(span_ms: u64) -> u64 {
    let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    steps.find(|step| span_ms / step < 8).unwrap_or(span_ms)
}
