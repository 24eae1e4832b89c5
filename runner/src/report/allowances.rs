//! The line of the registry that allows what some findings stopped. Nothing here is escaped yet.
//!
//! The doc comments of [`AllowEntry`] are published in the JSON schema.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FindingCause;
use crate::base::text::listed;
use crate::model::NO_FAMILY;

/// Beyond this many entries that one wider glob covers, a line has that glob.
const MOST_SPELLED_OUT: usize = 5;

/// One entry for a list in a family's `allow`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowEntry {
    /// The list: "write", "sockets", "ports" or "hosts".
    pub key: String,
    pub value: String,
    /// A glob that covers this entry and its like, such as the other files of its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wider: Option<String>,
}

impl AllowEntry {
    pub fn new(key: &str, value: impl Into<String>) -> Self {
        Self { key: key.to_owned(), value: value.into(), wider: None }
    }
}

/// One `allow` with all these entries, in backticks. TOML would refuse a second one in the same family.
pub fn allow_line<'a>(entries: impl IntoIterator<Item = &'a AllowEntry>) -> String {
    let entries = Vec::from_iter(entries);
    let mut covered: HashMap<&str, HashSet<&str>> = HashMap::new();
    for entry in &entries {
        if let Some(wider) = &entry.wider {
            covered.entry(wider).or_default().insert(&entry.value);
        }
    }
    let mut lists: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for entry in entries {
        let value = match entry.wider.as_deref() {
            Some(wider) if covered[wider].len() > MOST_SPELLED_OUT => wider,
            _ => &entry.value,
        };
        let written =
            if entry.key == "ports" { value.to_owned() } else { toml::Value::from(value).to_string() };
        lists.entry(&entry.key).or_default().insert(written);
    }
    let lists = lists.into_iter().map(|(key, values)| format!("{key} = [{}]", listed(values)));
    format!("`allow = {{ {} }}`", listed(lists))
}

/// One help for all those of the causes that an `allow` cures. Returns `None` if there is no such cause.
pub fn joint_help<'a>(
    causes: impl IntoIterator<Item = &'a FindingCause>,
    families: &[&str],
) -> Option<String> {
    let mut advice: Vec<&str> = Vec::new();
    let mut entries = Vec::new();
    for cause in causes {
        entries.extend(&cause.allow);
        if let Some(words) = cause.advice.as_deref()
            && !advice.contains(&words)
        {
            advice.push(words);
        }
    }
    if entries.is_empty() {
        return None;
    }
    Some(help_text(&advice.join("; "), &allow_line(entries), families))
}

/// What the tests should do, or else the registry line that allows what they did.
pub fn help_text(advice: &str, line: &str, families: &[&str]) -> String {
    if families == [NO_FAMILY] {
        return format!("{advice}; if it is meant, use --family with a family that has {line}");
    }
    let tables = Vec::from_iter(families.iter().map(|family| format!("[family.{family}]")));
    format!("{advice}; if it is meant, add {line} to {}", tables.join(" and "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_spells_out_a_few_files_and_has_a_glob_for_many() {
        let file = |number| AllowEntry {
            wider: Some("out/*".into()),
            ..AllowEntry::new("write", format!("out/{number}"))
        };
        let few = [file(1), AllowEntry::new("ports", "80"), file(2), file(1)];
        assert_eq!(allow_line(&few), r#"`allow = { ports = [80], write = ["out/1", "out/2"] }`"#);
        assert_eq!(allow_line(&Vec::from_iter((0..6).map(file))), r#"`allow = { write = ["out/*"] }`"#);
    }
}
