//! Tells whether the base's own registry would guard a test as the work tree's does.
//!
//! A failing test meets the base as it was committed, with the base's registry. But what the user has protected since,
//! or no longer allows, must hold there too.

use toml::{Table, Value};

/// The keys, at the top or in a family, that decide what a test may reach. A dot leads into a table.
const KEYS: [&str; 9] =
    ["protect", "session", "env.pass", "allow", "share", "network", "layers", "labs", "in-pane"];

/// A key in which the two texts of the registry differ for this family.
pub fn difference(now: &[u8], on_base: &[u8], family: &str) -> Option<&'static str> {
    let [now, on_base] = [now, on_base].map(|text| {
        let table = String::from_utf8_lossy(text).trim_start_matches('\u{feff}').parse::<Table>();
        Value::Table(table.unwrap_or_default())
    });
    let values = |registry: &Value, key: &str| {
        let family = registry.get("family").and_then(|families| families.get(family));
        [Some(registry), family]
            .map(|table| key.split('.').try_fold(table?, |inner, name| inner.get(name)).cloned())
    };
    KEYS.into_iter().find(|key| values(&now, key) != values(&on_base, key))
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
        ] {
            assert_eq!(difference(now.as_bytes(), base.as_bytes(), "a"), key, "{now}");
        }
    }
}
