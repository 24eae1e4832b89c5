//! `-k`: parts of an id, joined by `and`, `or`, `not` and brackets.

use std::iter::Peekable;
use std::str::FromStr;

const DEEPEST: usize = 100;

#[derive(Debug, Clone)]
pub enum IdExpression {
    /// In lower case.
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
            Self::All(all) => all.iter().all(|it| it.holds_for(id)),
            Self::Any(any) => any.iter().any(|it| it.holds_for(id)),
        }
    }
}

impl FromStr for IdExpression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spaced = text.to_lowercase().replace('(', " ( ").replace(')', " ) ");
        let mut words = ExpressionWords(spaced.split_whitespace().peekable());
        let whole = words.any(0)?;
        match words.0.next() {
            None => Ok(whole),
            Some(")") => Err("a `)` has no `(`".to_owned()),
            Some(word) => Err(format!("`and` or `or` is missing before `{word}`")),
        }
    }
}

struct ExpressionWords<'a>(Peekable<std::str::SplitWhitespace<'a>>);

impl ExpressionWords<'_> {
    fn any(&mut self, depth: usize) -> Result<IdExpression, String> {
        let all = |words: &mut Self| words.joined_by("and", |words| words.one(depth)).map(IdExpression::All);
        self.joined_by("or", all).map(IdExpression::Any)
    }

    fn joined_by(
        &mut self,
        word: &str,
        operand: impl Fn(&mut Self) -> Result<IdExpression, String>,
    ) -> Result<Vec<IdExpression>, String> {
        let mut operands = vec![operand(self)?];
        while self.0.next_if_eq(&word).is_some() {
            operands.push(operand(self)?);
        }
        Ok(operands)
    }

    fn one(&mut self, depth: usize) -> Result<IdExpression, String> {
        match self.0.next() {
            _ if depth > DEEPEST => Err(format!("it is nested more than {DEEPEST} deep")),
            Some("not") => Ok(IdExpression::Not(self.one(depth + 1)?.into())),
            Some("(") => match (self.any(depth + 1)?, self.0.next()) {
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
