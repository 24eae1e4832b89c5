//! `[[override]]` under `--cached`.

use super::settle;
use crate::overrides::KNOWN;
use crate::scene::table;

#[test]
#[ignore = "needs the observer"]
fn the_cache_heeds_an_override_and_leaves_out_no_quarantined_test() {
    let world = table("", &[("a", "true"), ("b", "true"), ("known", "true")]);
    let registry = world.read("families.toml");
    let statuses = |keys: &str| {
        world.write("families.toml", &format!("{registry}{keys}"));
        settle();
        let report = world.test("--cached", 0);
        ["a", "b", "known"].map(|name| report.status(&format!("tests/{name}.sh")).to_owned()).join(" ")
    };
    assert_eq!(statuses(""), "pass pass pass");
    for key in ["env.set.MODE = '1'", "allow.write = 'out'", "timeout = '1h'"] {
        let keys = format!("{KNOWN}[[override]]\nmatch = 'a.sh'\n{key}");
        assert_eq!(statuses(&keys), "pass cached pass", "{key}");
        assert_eq!(statuses(&keys), "cached cached pass", "{key}");
    }
    world.tripline("explain tests/a.sh", 0).says(&["timeout 1h", "yes: it passed"]);
    world.tripline("explain tests/known.sh", 0).says(&["since 2.0", "never: it is in quarantine"]);
}
