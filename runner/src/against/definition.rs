//! Tells from a file's text which of its tests were edited.
//!
//! No language is parsed. A test's definition is the line that names it, with the decorators above that line and the
//! indented lines below it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The two versions of one source file.
pub struct SourceVersions {
    now: Vec<String>,
    on_base: Vec<String>,
    /// For each word, the lines of [`Self::now`] that have it.
    now_by_word: HashMap<String, Vec<usize>>,
    base_by_word: HashMap<String, Vec<usize>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Definition {
    Unchanged,
    NewOrEdited,
    NotFound,
}

impl SourceVersions {
    pub fn new(now: &[u8], on_base: &[u8]) -> Self {
        let (now, on_base) = (lines_of(now), lines_of(on_base));
        Self { now_by_word: by_word(&now), base_by_word: by_word(&on_base), now, on_base }
    }

    /// Compares the definition of a test with a name such as `Class::test_a[1]`. The last part that the file has
    /// counts, since a macro may have made up the parts after it.
    pub fn compare(&self, name: &str) -> Definition {
        match self.find(name) {
            None => Definition::NotFound,
            Some([now, on_base]) => {
                let on_base: HashSet<&[String]> =
                    on_base.into_iter().map(|lines| &self.on_base[lines]).collect();
                let is_same = now.into_iter().all(|lines| on_base.contains(&self.now[lines]));
                if is_same { Definition::Unchanged } else { Definition::NewOrEdited }
            }
        }
    }

    /// Whether the two versions are the same outside the definitions of these tests.
    pub fn differ_only_in(&self, names: &[&str]) -> bool {
        let mut rests =
            [&self.now, &self.on_base].map(|lines| Vec::from_iter(lines.iter().map(String::as_str)));
        for places in names.iter().filter_map(|name| self.find(name)) {
            for (rest, ranges) in rests.iter_mut().zip(places) {
                ranges.into_iter().for_each(|lines| rest[lines].fill(""));
            }
        }
        rests.iter_mut().for_each(|rest| rest.retain(|line| !line.is_empty()));
        rests[0] == rests[1]
    }

    /// The lines that define a test now, and on the base.
    fn find(&self, name: &str) -> Option<[Vec<Range<usize>>; 2]> {
        let without_parameters = name.split('[').next().unwrap_or(name);
        for part in without_parameters.rsplit("::") {
            // Python names a doctest after its module and function.
            let part = if part.contains(' ') { part } else { part.rsplit('.').next().unwrap_or(part) };
            let now = definitions(&self.now, &self.now_by_word, part);
            if !now.is_empty() {
                return Some([now, definitions(&self.on_base, &self.base_by_word, part)]);
            }
        }
        None
    }

    /// Compares the block of code in a comment that opens at this line, counted from 1.
    pub fn compare_example(&self, line: usize) -> Definition {
        let Some(rest @ [_, ..]) = self.now.get(line.saturating_sub(1)..) else {
            return Definition::NotFound;
        };
        let inside = rest[1..].iter().take_while(|line| !line.contains("```")).count();
        let example = &rest[..rest.len().min(inside + 2)];
        let is_on_base = self.on_base.windows(example.len()).any(|lines| lines == example);
        if is_on_base { Definition::Unchanged } else { Definition::NewOrEdited }
    }
}

fn lines_of(content: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(content).lines().map(|line| line.trim_end().to_owned()).collect()
}

fn by_word(lines: &[String]) -> HashMap<String, Vec<usize>> {
    let mut numbers: HashMap<String, Vec<usize>> = HashMap::new();
    for (number, line) in lines.iter().enumerate() {
        for word in words(line) {
            numbers.entry(word.to_owned()).or_default().push(number);
        }
    }
    numbers
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The lines of each definition with this name, which may be several words. A line that only uses the name counts as
/// one too, unless another declares it.
fn definitions(lines: &[String], by_word: &HashMap<String, Vec<usize>>, name: &str) -> Vec<Range<usize>> {
    let lines_with = |word| by_word.get(word).map_or(&[][..], Vec::as_slice);
    let with_rarest_word =
        words(name).map(lines_with).min_by_key(|numbers| numbers.len()).unwrap_or_default();
    let mut naming: Vec<usize> = with_rarest_word.to_vec();
    naming.retain(|number| lines[*number].contains(name));
    let declarations = [("def ", ""), ("fn ", ""), ("func ", ""), ("\"", "\""), ("'", "'")]
        .map(|(before, after)| format!("{before}{name}{after}"));
    let is_declaration = |number: &usize| {
        let mut rests = declarations.iter().filter_map(|text| Some(lines[*number].split_once(text)?.1));
        rests.any(|rest| !rest.starts_with(is_in_word))
    };
    if naming.iter().any(is_declaration) {
        naming.retain(is_declaration);
    }
    naming.into_iter().map(|number| start_of(lines, number)..end_of(lines, number)).collect()
}

/// The first line of the decorators or attributes above this line, which may take several lines each.
fn start_of(lines: &[String], naming: usize) -> usize {
    let mut start = naming;
    for number in (0..naming).rev() {
        let line = &lines[number];
        let is_decorator = line.trim_start().starts_with("#[")
            || (line.trim_start().starts_with('@') && !line.ends_with(['{', '}']));
        if is_decorator && indent(line) == indent(&lines[naming]) {
            start = number;
        } else if line.is_empty() || !continues(line, &lines[naming]) {
            break;
        }
    }
    start
}

/// The number of the line after the last that belongs to this one.
fn end_of(lines: &[String], naming: usize) -> usize {
    let mut end = naming + 1;
    for (number, line) in lines.iter().enumerate().skip(naming + 1) {
        if line.is_empty() {
            continue;
        }
        if continues(line, &lines[naming]) {
            end = number + 1;
        } else if starts_an_item(line) {
            break;
        }
    }
    end
}

/// Whether a line is indented under `first`, or closes one of its brackets.
fn continues(line: &str, first: &str) -> bool {
    indent(line) > indent(first)
        || (indent(line) == indent(first) && line.trim_start().starts_with([')', ']', '}']))
}

/// Any other line that is not indented is taken for a part of a long string.
fn starts_an_item(line: &str) -> bool {
    const STARTS: [&str; 12] =
        ["def ", "async ", "class ", "fn ", "pub ", "mod ", "func ", "impl", "@", "#[", "}", "if __name__"];
    let line = line.trim_start();
    STARTS.iter().any(|start| line.starts_with(start)) || line.ends_with(['{', '(', '['])
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

#[cfg(test)]
mod tests {
    use super::Definition::{NewOrEdited, NotFound, Unchanged};
    use super::*;

    const PYTHON: &str =
        "def test_a():\n    assert 1\n\n\n@mark(\n    [1],\n)\ndef test_b(x):\n    assert x\n";
    const RUST: &str = "mod tests {\n    #[test]\n    fn a() {\n        is(\"\ntext\n\");\n    }\n\n    #[test]\n    fn ab() {}\n}\n";
    const BATS: &str = "@test \"opens a pane\" {\n  run a\n}\n@test \"closes it\" {\n  run b\n}\n";

    #[test]
    fn an_edit_outside_the_tests_is_noticed() {
        let versions = |now: String| SourceVersions::new(now.as_bytes(), PYTHON.as_bytes());
        let edited = PYTHON.replace("assert 1", "assert 2") + "\ndef test_c():\n    pass\n";
        assert!(versions(edited.clone()).differ_only_in(&["test_a", "test_c"]));
        assert!(!versions(format!("LIMIT = 1\n{edited}")).differ_only_in(&["test_a", "test_c"]));
    }

    #[test]
    fn only_the_test_that_holds_an_edit_counts_as_edited() {
        let table = [
            (PYTHON, "assert 1", "assert 2", [("test_a", NewOrEdited), ("test_b[1]", Unchanged)]),
            (PYTHON, "[1]", "[1, 2]", [("test_a", Unchanged), ("Class::test_b[2]", NewOrEdited)]),
            (
                PYTHON,
                "assert x\n",
                "assert x\n\ndef test_c():\n    pass\n",
                [("test_b", Unchanged), ("test_c", NewOrEdited)],
            ),
            (PYTHON, "\n", "\r\n", [("test_a", Unchanged), ("test_d", NotFound)]),
            (RUST, "text", "other", [("tests::a", NewOrEdited), ("tests::ab", Unchanged)]),
            (
                RUST,
                "fn ab() {}",
                "fn ab() { a() }",
                [("tests::a", Unchanged), ("tests::ab::case_1", NewOrEdited)],
            ),
            (
                BATS,
                "closes it",
                "opens a pane twice",
                [("opens a pane", Unchanged), ("opens a pane twice", NewOrEdited)],
            ),
            (BATS, "run a", "run c", [("opens a pane", NewOrEdited), ("closes it", Unchanged)]),
        ];
        for (on_base, old, new, expected) in table {
            let versions = SourceVersions::new(on_base.replace(old, new).as_bytes(), on_base.as_bytes());
            for (name, definition) in expected {
                assert_eq!(versions.compare(name), definition, "{name}, after {old:?} became {new:?}");
            }
        }
    }
}
