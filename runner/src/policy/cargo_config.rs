//! The caller's Cargo configuration, as it must read in a sandbox's HOME to mean the same.

use std::path::Path;

use toml::{Table, Value};

/// Cargo takes their values from the folder that holds `.cargo`.
const FOLDER_KEYS: &[&str] = &["directory", "local-registry", "path", "paths", "target-dir", "cainfo"];
/// The same, unless the value is a bare name.
const PROGRAM_KEYS: &[&str] =
    &["linker", "runner", "rustc", "rustdoc", "rustc-wrapper", "rustc-workspace-wrapper"];

pub fn for_sandbox(home: &Path, project: &Path) -> Option<String> {
    let read = |name| std::fs::read_to_string(home.join(".cargo").join(name)).ok();
    let mut config: Table = ["config", "config.toml"].into_iter().find_map(read)?.parse().ok()?;
    config.remove("include");
    // Its `root` would lead `cargo install` out of the sandbox.
    config.remove("install");
    adjust(&mut config, home, project.starts_with(home));
    Some(config.to_string())
}

/// In a project under the home, Cargo finds the real file too, and would join each list with its copy.
fn adjust(table: &mut Table, home: &Path, is_also_found: bool) {
    table.retain(|key, value| !(key == "token" || (is_also_found && value.is_array())));
    for (key, value) in table {
        let anchor = |value: &mut Value| {
            if let Value::String(path) = value
                && (FOLDER_KEYS.contains(&&**key) || (PROGRAM_KEYS.contains(&&**key) && is_a_path(path)))
            {
                *path = home.join(&path).to_string_lossy().into_owned();
            }
        };
        match value {
            // Variables are no paths, whatever their names.
            Value::Table(_) if key == "env" => {}
            Value::Table(inner) => adjust(inner, home, is_also_found),
            Value::Array(paths) if key == "paths" => paths.iter_mut().for_each(anchor),
            value => anchor(value),
        }
    }
}

fn is_a_path(command: &str) -> bool {
    command.split(' ').next().is_some_and(|program| program.contains('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_means_the_same_and_holds_no_token() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let written = "source.near.directory = 'vendor'\nregistry.token = 'key'\n\
            build = { rustflags = ['-Cx'], rustc-wrapper = 'sccache' }";
        std::fs::create_dir(home.join(".cargo")).unwrap();
        std::fs::write(home.join(".cargo/config.toml"), written).unwrap();

        let copy = |project: &Path| for_sandbox(home, project).unwrap().parse::<Table>().unwrap();
        let (inside, outside) = (copy(&home.join("app")), copy("/srv/app".as_ref()));
        assert_eq!(inside["source"]["near"]["directory"].as_str(), home.join("vendor").to_str());
        assert_eq!(inside["build"].to_string(), r#"{ rustc-wrapper = "sccache" }"#);
        assert_eq!(outside["build"]["rustflags"][0].as_str(), Some("-Cx"));
        assert!(outside["registry"].as_table().unwrap().is_empty());
    }
}
