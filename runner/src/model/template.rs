//! Templates: the values of `env.set`, in which `${NAME}` stands for a variable and `$${` for a plain `${`.
//!
//! A name means another value of `env.set` if there is one, and otherwise the variable that the test would have without
//! `env.set`. A value's own name always means the latter, so `PATH = "bin:${PATH}"` extends the test's PATH.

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

/// The template that expands to exactly this text.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Expands every value of `set`. An error comes with the name of the variable that could not be expanded.
pub fn expand<'a>(
    set: &'a BTreeMap<String, String>,
    below: VariablesBelow,
) -> Result<BTreeMap<&'a str, OsString>, (&'a str, BadTemplate)> {
    let mut expansion = Expansion { set, below, expanded: BTreeMap::new() };
    for name in set.keys() {
        expansion.value(name, 0).map_err(|fault| (name.as_str(), fault))?;
    }
    Ok(expansion.expanded)
}

struct Expansion<'a, 'b> {
    set: &'a BTreeMap<String, String>,
    below: VariablesBelow<'b>,
    /// The values that are finished, so that none is expanded twice.
    expanded: BTreeMap<&'a str, OsString>,
}

impl<'a> Expansion<'a, '_> {
    /// The expanded value of `own_name`. `depth` counts the values that led here, and so reveals a circle.
    fn value(&mut self, own_name: &'a str, depth: usize) -> Result<OsString, BadTemplate> {
        if let Some(value) = self.expanded.get(own_name) {
            return Ok(value.clone());
        }
        if depth > DEEPEST {
            return Err(BadTemplate::Circular);
        }
        let mut value = OsString::new();
        let mut rest = self.set[own_name].as_str();
        while let Some((before, after)) = rest.split_once("${") {
            value.push(before);
            // This is `$${`, and its one `$` has just been pushed.
            if before.ends_with('$') {
                value.push("{");
                rest = after;
                continue;
            }
            let (name, after_name) = after.split_once('}').ok_or(BadTemplate::Malformed)?;
            if !is_variable_name(name) {
                return Err(BadTemplate::Malformed);
            }
            if name != own_name && self.set.contains_key(name) {
                value.push(self.value(name, depth + 1)?);
            } else {
                value.push((self.below)(name).unwrap_or_default());
            }
            if value.len() > LONGEST_VALUE {
                return Err(BadTemplate::TooLong);
            }
            rest = after_name;
        }
        value.push(rest);
        self.expanded.insert(own_name, value.clone());
        Ok(value)
    }
}

fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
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
        let doubling: Vec<&str> = doubling.iter().map(String::as_str).collect();
        assert_eq!(first_of(&doubling), Err(BadTemplate::TooLong));
    }

    #[test]
    fn literal_text_stays_as_it_is() {
        for text in ["${A}", "$${A}", "$$${", "${${", "a$", "$"] {
            assert_eq!(first_of(&[&literal(text)]).unwrap(), text);
        }
    }
}
