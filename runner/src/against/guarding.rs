//! Tells whether the base's own registry would guard a test as the work tree's does.
//!
//! A failing test meets the base as it was committed, with the base's registry. But what the user has protected since,
//! or no longer allows, must hold there too.

use toml::{Table, Value};

use crate::model::{IdExpression, TestId};

/// The keys, at the top, in a family or in an override, that decide what a test may reach. A dot leads into a table.
const KEYS: [&str; 9] =
    ["protect", "session", "env.pass", "allow", "share", "network", "layers", "labs", "in-pane"];

/// A key in which the two texts of the registry differ for a test of this family. `ids` are its own and those of its
/// cases.
pub fn difference(now: &[u8], on_base: &[u8], family: &str, ids: &[TestId]) -> Option<&'static str> {
    let [now, on_base] = [now, on_base].map(|text| {
        let table = String::from_utf8_lossy(text).trim_start_matches('\u{feff}').parse::<Table>();
        Value::Table(table.unwrap_or_default())
    });
    KEYS.into_iter().find(|key| values(&now, key, family, ids) != values(&on_base, key, family, ids))
}

/// The values of a key in all tables that apply to the test.
fn values<'a>(registry: &'a Value, key: &str, family: &str, ids: &[TestId]) -> Vec<Option<&'a Value>> {
    let value_in = |table: &'a Value| key.split('.').try_fold(table, |inner, name| inner.get(name));
    let family = registry.get("family").and_then(|families| families.get(family));
    let mut values = vec![value_in(registry), family.and_then(value_in)];
    for entry in registry.get("override").and_then(Value::as_array).into_iter().flatten() {
        let text = entry.get("match").and_then(Value::as_str).unwrap_or_default();
        if let (Some(value), Ok(expression)) = (value_in(entry), text.parse::<IdExpression>())
            && ids.iter().any(|id| expression.matches(id))
        {
            values.push(Some(value));
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_guards_the_family_counts() {
        let base = "[family.a]\ntests = 'a'\nallow.write = ['x']\n";
        for (now, key) in [
            (
                "[family.a]\ntests = 'b'\nallow = { write = ['x'] }\nenv.set.A = '1'\n[family.b]\nlabs = 'tmux'",
                None,
            ),
            ("[family.a]\ntests = 'a'\n", Some("allow")),
            (&format!("protect.secrets = ['s']\n{base}"), Some("protect")),
            (&format!("{base}env.pass = ['!KEY']"), Some("env.pass")),
            (&format!("{base}[[override]]\nmatch = 'one'\nenv.pass = ['!KEY']"), Some("env.pass")),
            (&format!("{base}[[override]]\nmatch = 'one'\ntimeout = '1s'"), None),
            (&format!("{base}[[override]]\nmatch = 'two'\nallow.write = 'y'"), None),
        ] {
            assert_eq!(
                difference(now.as_bytes(), base.as_bytes(), "a", &[TestId::whole("one")]),
                key,
                "{now}"
            );
        }
    }
}
