//! Finds the lines of a bats test.
//!
//! The shell is not parsed. A test ends at the first closing brace that is indented as its own first line, outside any
//! here-document.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::names;
use crate::kinds::file_tests::id_part;
use crate::kinds::places::{Outline, SourceOutlines, TestPlace};

pub fn place_of(file: &Path, name: &str, sources: &mut SourceOutlines) -> Option<TestPlace> {
    Some(TestPlace { file: file.to_owned(), lines: sources.outline_of(file, outline).lines_of(name) })
}

fn outline(source: &[u8]) -> Outline {
    let source = String::from_utf8_lossy(source);
    let lines = Vec::from_iter(source.lines());
    let mut outline = Outline::default();
    for (index, line) in lines.iter().enumerate() {
        let Some(name) = names::declared_by(line) else { continue };
        let is_tags = |line: &&&str| line.trim_start().starts_with('#') && line.contains("test_tags=");
        let tags = lines[..index].iter().rev().take_while(is_tags).count();
        let number = index + 1;
        let last = number + lines_after_first(&lines[index..]);
        outline.add_function(id_part(name), (number - tags) as u32, number as u32, last as u32);
    }
    outline
}

/// How many more lines the test has that starts at the first of these. If its end is not found, the answer is 0.
fn lines_after_first(lines: &[&str]) -> usize {
    static ENDS_AT_ONCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[;&]\s*\}\s*(#.*)?$").expect("the pattern is valid"));
    static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:^|[^<])<<-?\s*['"\\]?([A-Za-z_]\w*)"#).expect("the pattern is valid")
    });
    if ENDS_AT_ONCE.is_match(lines[0]) {
        return 0;
    }
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut end_of_document: Option<String> = None;
    for (index, line) in lines.iter().enumerate().skip(1) {
        if names::declared_by(line).is_some() {
            break;
        } else if let Some(end) = &end_of_document {
            if line.trim() == end {
                end_of_document = None;
            }
        } else if let Some(found) = HERE_DOCUMENT.captures(line) {
            end_of_document = Some(found[1].to_owned());
        } else if indent(line) <= indent(lines[0]) && line.trim_start().starts_with('}') {
            return index;
        } else if indent(line) <= indent(lines[0]) && line.trim_end().ends_with('{') {
            // The test has ended in some other way, and this starts a helper.
            break;
        }
    }
    0
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_test_ends_at_its_own_brace() {
        let source = "@test 'short' { true; }\nhelper() {\n}\n# bats test_tags=slow\n@test \"long\" {\n  \
                      cat <<'END'\n{\n}\nEND\n  inner() {\n  }\n}\n@test odd {\n  true; }\nother() {\n}\n";
        let outline = super::outline(source.as_bytes());
        let spans = ["short", "long", "odd"].map(|name| outline.lines_of(name).unwrap().spans[0]);
        assert_eq!(spans, [(1, 1), (4, 12), (13, 13)]);
    }
}
