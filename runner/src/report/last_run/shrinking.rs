//! Bounds the output that the record of a run keeps.

use crate::report::Report;

/// The outputs of a run share this much room.
const MOST_OUTPUT_BYTES: usize = 8 << 20;

/// Cuts the middle out of the longest outputs until all fit.
pub fn shrink(report: &mut Report) {
    let mut outputs: Vec<&mut String> = Vec::new();
    for test in &mut report.tests {
        outputs.extend(&mut test.output);
        outputs.extend(test.cases.iter_mut().filter_map(|case| case.output.as_mut()));
        outputs.extend(test.earlier_attempts.iter_mut().filter_map(|attempt| attempt.output.as_mut()));
        outputs.extend(test.screens.iter_mut().map(|screen| &mut screen.text));
    }
    // The shortest come first, and leave what they do not need of their share to the others.
    outputs.sort_by_key(|output| output.len());
    let mut room = MOST_OUTPUT_BYTES;
    let count = outputs.len();
    for (done, output) in outputs.into_iter().enumerate() {
        cut_to(output, room / (count - done));
        room = room.saturating_sub(output.len());
    }
}

fn cut_to(output: &mut String, most: usize) {
    const GAP: &str = "\n[... left out of the record; run the test again to see it ...]\n";
    if output.len() > most.max(GAP.len()) {
        let each_end = most.saturating_sub(GAP.len()) / 2;
        let gap = output.floor_char_boundary(each_end)..output.ceil_char_boundary(output.len() - each_end);
        output.replace_range(gap, GAP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Status;
    use crate::report::TestResult;

    #[test]
    fn long_outputs_keep_both_ends_and_short_ones_stay_whole() {
        let test = |output| TestResult { output: Some(output), ..TestResult::new("a", "unit", Status::Fail) };
        let mut tests = vec![test(format!("first{}last", "é".repeat(1 << 20))); 5];
        tests.push(test("short".to_owned()));
        let mut report = Report { tests, ..Report::default() };
        shrink(&mut report);
        let outputs = Vec::from_iter(report.tests.iter().filter_map(|test| test.output.as_deref()));
        assert!(outputs.concat().len() <= MOST_OUTPUT_BYTES);
        assert!(
            outputs[0].starts_with("first")
                && outputs[0].contains("left out")
                && outputs[0].ends_with("last")
        );
        assert_eq!(outputs[5], "short");
    }
}
