//! When each test ran: a chart for each run, with a row for each slot, all on one scale.
//!
//! A slot is a place in which one test runs at a time, so a run has as many as it has jobs.

use std::collections::BTreeMap;

use super::{css_class, escape_line, render_each};
use crate::base::text;
use crate::report::phrases::Tone;
use crate::report::{Report, Run, TestResult, phrases};

struct Bar<'a> {
    /// The test's place in the report.
    index: usize,
    start_ms: u64,
    test: &'a TestResult,
}

/// The bars of one run, by their slot.
type BarsBySlot<'a> = BTreeMap<usize, Vec<Bar<'a>>>;

/// The time that the width of a chart stands for.
#[derive(Clone, Copy)]
struct TimeScale {
    span_ms: u64,
}

impl TimeScale {
    /// A time as a part of the chart's width, for CSS.
    fn percent(self, ms: u64) -> String {
        format!("{:.3}%", ms as f64 * 100.0 / self.span_ms as f64)
    }

    /// The smallest round number that cuts the span into at most eight parts.
    fn tick_step_ms(self) -> u64 {
        for power in 0..19 {
            for digit in [1, 2, 5] {
                let step = digit * 10_u64.pow(power);
                if self.span_ms / step < 8 {
                    return step;
                }
            }
        }
        self.span_ms
    }
}

/// Gives an empty text if no test was started.
pub fn render(report: &Report) -> String {
    let mut runs: BTreeMap<usize, BarsBySlot> = BTreeMap::new();
    let mut span_ms = phrases::duration_ms(report).max(1);
    for (index, test) in report.tests.iter().enumerate() {
        let Some(place) = test.placement else { continue };
        let slot = runs.entry(place.run).or_default().entry(place.slot).or_default();
        slot.push(Bar { index, start_ms: place.start_ms, test });
        span_ms = span_ms.max(place.start_ms.saturating_add(test.duration_ms));
    }
    if runs.is_empty() {
        return String::new();
    }
    let scale = TimeScale { span_ms };
    let step = scale.tick_step_ms();
    let ticks = render_each(0..=span_ms / step, |tick| {
        let ms = tick * step;
        format!(r#"<span style="left:{}">{}s</span>"#, scale.percent(ms), ms as f64 / 1000.0)
    });
    let no_bars = BarsBySlot::new();
    let charts = render_each(report.runs.iter().enumerate(), |(index, run)| {
        chart(run, runs.get(&index).unwrap_or(&no_bars), scale)
    });
    let key = [(Tone::Good, "passed"), (Tone::Warning, "flaky, skipped or cancelled"), (Tone::Bad, "failed")];
    let key = render_each(key, |(tone, what)| format!(r#"<span class="{}">{what}</span>"#, css_class(tone)));
    format!(
        r#"<p class="key quiet">{key}Each row is a slot. Point at a bar for its test.</p>{charts}<div class="axis">{ticks}</div>"#
    )
}

fn chart(run: &Run, slots: &BarsBySlot, scale: TimeScale) -> String {
    let rows = render_each(slots.values(), |bars| {
        format!(r#"<div class="slot">{}</div>"#, render_each(bars, |bar| bar.render(scale)))
    });
    format!(
        r#"<h3>{} <span class="quiet">{} · {}</span></h3><div class="chart{}" style="--step:{}">{rows}</div>"#,
        escape_line(&run.title()),
        text::counted(slots.values().map(Vec::len).sum(), "test", "tests"),
        phrases::seconds(run.duration_ms),
        if slots.len() > 8 { " dense" } else { "" },
        scale.percent(scale.tick_step_ms()),
    )
}

impl Bar<'_> {
    fn render(&self, scale: TimeScale) -> String {
        let (tone, outcome) = phrases::outcome(self.test);
        let has_card = self.test.status.is_failure() || self.test.is_flaky();
        format!(
            r#"<a class="{}" style="left:{};width:calc({} - 1px)" title="{outcome} {} {}"{}></a>"#,
            css_class(tone),
            scale.percent(self.start_ms),
            scale.percent(self.test.duration_ms),
            phrases::seconds(self.test.duration_ms),
            escape_line(&self.test.id),
            if has_card { format!(r##" href="#test-{}""##, self.index) } else { String::new() },
        )
    }
}
