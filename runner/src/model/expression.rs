//! `-k` and `match`: parts of an id, joined by `and`, `or`, `not` and brackets. Upper and lower case are the same.

use std::iter::Peekable;
use std::str::FromStr;

/// The parser recurses, so a limit on nesting keeps it from overflowing the stack.
const DEEPEST: usize = 100;

#[derive(Debug, Clone)]
pub enum IdExpression {
    /// A text that the id must contain, in lower case.
    Part(String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl IdExpression {
    pub fn matches(&self, id: &str) -> bool {
        self.holds_for(&id.to_lowercase())
    }

    fn holds_for(&self, id: &str) -> bool {
        match self {
            Self::Part(part) => id.contains(part),
            Self::Not(inner) => !inner.holds_for(id),
            Self::All(operands) => operands.iter().all(|operand| operand.holds_for(id)),
            Self::Any(operands) => operands.iter().any(|operand| operand.holds_for(id)),
        }
    }
}

impl FromStr for IdExpression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spaced = text.to_lowercase().replace('(', " ( ").replace(')', " ) ");
        let mut parser = ExpressionParser { words: spaced.split_whitespace().peekable() };
        let whole = parser.parse_or(0)?;
        match parser.words.next() {
            None => Ok(whole),
            Some(")") => Err("a `)` has no `(`".to_owned()),
            Some(word) => Err(format!("`and` or `or` is missing before `{word}`")),
        }
    }
}

/// A recursive descent parser, with one method for each level of precedence.
struct ExpressionParser<'a> {
    words: Peekable<std::str::SplitWhitespace<'a>>,
}

impl ExpressionParser<'_> {
    fn parse_or(&mut self, depth: usize) -> Result<IdExpression, String> {
        let mut operands = vec![self.parse_and(depth)?];
        while self.words.next_if_eq(&"or").is_some() {
            operands.push(self.parse_and(depth)?);
        }
        Ok(IdExpression::Any(operands))
    }

    fn parse_and(&mut self, depth: usize) -> Result<IdExpression, String> {
        let mut operands = vec![self.parse_operand(depth)?];
        while self.words.next_if_eq(&"and").is_some() {
            operands.push(self.parse_operand(depth)?);
        }
        Ok(IdExpression::All(operands))
    }

    fn parse_operand(&mut self, depth: usize) -> Result<IdExpression, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        match self.words.next() {
            Some("not") => Ok(IdExpression::Not(self.parse_operand(depth + 1)?.into())),
            Some("(") => match (self.parse_or(depth + 1)?, self.words.next()) {
                (inner, Some(")")) => Ok(inner),
                (_, Some(word)) => Err(format!("`and` or `or` is missing before `{word}`")),
                (_, None) => Err("a `(` has no `)`".to_owned()),
            },
            Some(word @ ("and" | "or" | ")")) => Err(format!("a part of an id is missing before `{word}`")),
            Some(part) => Ok(IdExpression::Part(part.to_owned())),
            None => Err("a part of an id is missing at its end".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::IdExpression;

    #[test]
    fn not_binds_closest_and_or_loosest() {
        for (text, expected) in [
            ("PANE", "Pane-open pane-slow"),
            ("tab or pane and slow", "pane-slow tab"),
            ("(tab or pane)AND not(slow)", "Pane-open tab"),
            ("not pane or slow", "pane-slow tab"),
            ("not not tab", "tab"),
        ] {
            let expression: IdExpression = text.parse().unwrap();
            let ids = ["Pane-open", "pane-slow", "tab"].into_iter().filter(|id| expression.matches(id));
            assert_eq!(Vec::from_iter(ids).join(" "), expected, "{text}");
        }
    }

    #[test]
    fn a_fault_is_named() {
        for (text, said) in [
            ("", "at its end"),
            ("a and", "at its end"),
            ("a b", "before `b`"),
            ("or a", "before `or`"),
            ("(a", "has no `)`"),
            ("a)", "has no `(`"),
            (&"(".repeat(100_000), "nested"),
        ] {
            assert!(text.parse::<IdExpression>().unwrap_err().contains(said), "{said}");
        }
    }
}
