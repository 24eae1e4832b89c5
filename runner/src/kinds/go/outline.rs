//! Finds the lines of a Go test.

use std::path::Path;

use crate::kinds::places::{Outline, SourceOutlines, TestPlace};
use crate::kinds::tokens::{BraceLanguage, closing_bracket, tokens};

pub fn place_of(file: &Path, name: &str, sources: &mut SourceOutlines) -> Option<TestPlace> {
    let lines = sources.outline_of(file, outline).lines_of(name)?;
    Some(TestPlace { file: file.to_owned(), lines: Some(lines) })
}

/// It has only the functions without a result, as tests are.
fn outline(source: &[u8]) -> Outline {
    let source = String::from_utf8_lossy(source);
    let tokens = tokens(&source, BraceLanguage::Go);
    let mut outline = Outline::default();
    for (index, three) in tokens.windows(3).enumerate() {
        if three[0].text == "func"
            && three[2].text == "("
            && let Some(end_of_parameters) = closing_bracket(&tokens, index + 2)
            && tokens.get(end_of_parameters + 1).is_some_and(|token| token.text == "{")
            && let Some(end) = closing_bracket(&tokens, end_of_parameters + 1)
        {
            outline.add_function(three[1].text.to_owned(), three[0].line, three[0].line, tokens[end].line);
        }
    }
    outline
}
