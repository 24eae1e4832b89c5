//! `${NAME}` in the values of `env.set`.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// Linux starts no program with a longer variable.
pub const LONGEST_VALUE: usize = 128 << 10;
/// How long a chain of values that name each other may be.
const DEEPEST: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BadTemplate {
    Malformed,
    Circular,
    TooLong,
}

/// Gives the variables that `env.set` goes on top of.
pub type VariablesBelow<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The text that stands for itself.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Expands every value. A name is another value's, or else one from `below`, as a value's own name is too.
/// An error comes with the name of its variable.
pub fn expand<'a>(
    set: &'a BTreeMap<String, String>,
    below: VariablesBelow,
) -> Result<BTreeMap<&'a str, OsString>, (&'a str, BadTemplate)> {
    let mut expansion = Expansion { set, below, done: BTreeMap::new() };
    for name in set.keys() {
        expansion.value(name, 0).map_err(|why| (&**name, why))?;
    }
    Ok(expansion.done)
}

struct Expansion<'a, 'b> {
    set: &'a BTreeMap<String, String>,
    below: VariablesBelow<'b>,
    done: BTreeMap<&'a str, OsString>,
}

impl<'a> Expansion<'a, '_> {
    fn value(&mut self, own: &'a str, depth: usize) -> Result<OsString, BadTemplate> {
        match self.done.get(own) {
            Some(value) => return Ok(value.clone()),
            None if depth > DEEPEST => return Err(BadTemplate::Circular),
            None => {}
        }
        let (mut value, mut rest) = (OsString::new(), &*self.set[own]);
        while let Some((before, after)) = rest.split_once("${") {
            value.push(before);
            if before.ends_with('$') {
                value.push("{");
                rest = after;
                continue;
            }
            let (name, after) = after.split_once('}').ok_or(BadTemplate::Malformed)?;
            if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') {
                return Err(BadTemplate::Malformed);
            }
            value.push(match name != own && self.set.contains_key(name) {
                true => self.value(name, depth + 1)?,
                false => (self.below)(name).unwrap_or_default(),
            });
            if value.len() > LONGEST_VALUE {
                return Err(BadTemplate::TooLong);
            }
            rest = after;
        }
        value.push(rest);
        self.done.insert(own, value.clone());
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_of(values: &[&str]) -> Result<String, BadTemplate> {
        let set =
            values.iter().enumerate().map(|(at, value)| (format!("V{at}"), (*value).to_owned())).collect();
        let below = |name: &str| (name != "UNSET").then(|| format!("<{name}>").into());
        expand(&set, &below).map(|done| done["V0"].to_str().unwrap().to_owned()).map_err(|(_, why)| why)
    }

    #[test]
    fn names_stand_for_what_the_test_has() {
        for (values, expected) in [
            (&["${HOME}/a:${UNSET}:$HOME"][..], Ok("<HOME>/a::$HOME")),
            (&["${V0}:${V1}", "${V2}", "last"], Ok("<V0>:last")),
            (&["$${HOME}"], Ok("${HOME}")),
            (&["${HOME"], Err(BadTemplate::Malformed)),
            (&["${HOME:-x}"], Err(BadTemplate::Malformed)),
            (&["${V1}", "${V0}"], Err(BadTemplate::Circular)),
        ] {
            assert_eq!(first_of(values), expected.map(str::to_owned), "{values:?}");
        }
        let doubling: Vec<String> = (1..30).map(|next| format!("${{V{next}}}").repeat(2)).collect();
        assert_eq!(first_of(&Vec::from_iter(doubling.iter().map(|it| &**it))), Err(BadTemplate::TooLong));
    }

    #[test]
    fn literal_text_stays_as_it_is() {
        for text in ["${A}", "$${A}", "$$${", "${${", "a$", "$"] {
            assert_eq!(first_of(&[&literal(text)]).unwrap(), text);
        }
    }
}
