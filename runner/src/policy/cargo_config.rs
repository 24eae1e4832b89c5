//! The caller's Cargo configuration, as it must read in a sandbox's HOME to mean the same.

use std::path::Path;

use toml::{Table, Value};

/// Keys whose values are paths, which Cargo takes as relative to the folder that holds `.cargo`.
const FOLDER_KEYS: &[&str] = &["directory", "local-registry", "path", "paths", "target-dir", "cainfo"];
/// Keys whose values are programs. Such a value is a path in the same way, unless it is a bare name.
const PROGRAM_KEYS: &[&str] =
    &["linker", "runner", "rustc", "rustdoc", "rustc-wrapper", "rustc-workspace-wrapper"];
const TOKEN_KEYS: &[&str] = &["token", "secret-key"];
/// If both files are there, Cargo takes the first.
const FILE_NAMES: [&str; 2] = ["config", "config.toml"];

/// The text for the sandbox's `.cargo/config.toml`, or `None` if the user has no valid configuration.
pub fn for_sandbox(cargo_home: &Path, project: &Path) -> Option<String> {
    let read = |name| std::fs::read_to_string(cargo_home.join(name)).ok();
    let mut config: Table = FILE_NAMES.into_iter().find_map(read)?.parse().ok()?;
    config.remove("include");
    // `install.root` would lead `cargo install` out of the sandbox.
    config.remove("install");
    let home = cargo_home.parent()?;
    adjust(&mut config, home, cargo_home.ends_with(".cargo") && project.starts_with(home));
    Some(config.to_string())
}

/// Whether the configuration has a token. One that cannot be parsed, or that includes other files, may have one.
pub fn may_hold_token(cargo_home: &Path) -> bool {
    for name in FILE_NAMES {
        let Ok(text) = std::fs::read_to_string(cargo_home.join(name)) else { continue };
        let Ok(config) = text.parse::<Table>() else { return true };
        if config.contains_key("include") || has_token(&config) {
            return true;
        }
    }
    false
}

fn has_token(table: &Table) -> bool {
    table
        .iter()
        .any(|(key, value)| TOKEN_KEYS.contains(&key.as_str()) || value.as_table().is_some_and(has_token))
}

/// Removes tokens, and makes relative paths absolute, in this table and those inside it.
///
/// In a project under the home, Cargo finds the real file too, and would join each list with its copy. So lists are
/// then left out.
fn adjust(table: &mut Table, home: &Path, real_file_is_found: bool) {
    table.retain(|key, _| !TOKEN_KEYS.contains(&key));
    if real_file_is_found {
        table.retain(|_, value| !value.is_array());
    }
    for (key, value) in table {
        match value {
            // Variables are no paths, whatever their names.
            Value::Table(_) if key == "env" => {}
            Value::Table(inner) => adjust(inner, home, real_file_is_found),
            Value::Array(paths) if key == "paths" => {
                for path in paths {
                    make_absolute(key, path, home);
                }
            }
            value => make_absolute(key, value, home),
        }
    }
}

/// Leaves a value that is no path as it is.
fn make_absolute(key: &str, value: &mut Value, home: &Path) {
    let Value::String(text) = value else { return };
    if FOLDER_KEYS.contains(&key) || (PROGRAM_KEYS.contains(&key) && starts_with_path(text)) {
        *text = home.join(&text).to_string_lossy().into_owned();
    }
}

fn starts_with_path(command: &str) -> bool {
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

        let copy =
            |project: &Path| for_sandbox(&home.join(".cargo"), project).unwrap().parse::<Table>().unwrap();
        let (inside, outside) = (copy(&home.join("app")), copy("/srv/app".as_ref()));
        assert_eq!(inside["source"]["near"]["directory"].as_str(), home.join("vendor").to_str());
        assert_eq!(inside["build"].to_string(), r#"{ rustc-wrapper = "sccache" }"#);
        assert_eq!(outside["build"]["rustflags"][0].as_str(), Some("-Cx"));
        assert!(outside["registry"].as_table().unwrap().is_empty());
    }
}
