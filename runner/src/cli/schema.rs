//! `tripline schema`.

use crate::base::error::Result;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "OF")]
    subject: SchemaSubject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaSubject {
    /// The file that --json writes
    Report,
    /// families.toml, for editors
    Registry,
}

pub fn run(args: Args) -> Result<u8> {
    super::print(render(args.subject))
}

fn render(subject: SchemaSubject) -> String {
    let schema = match subject {
        SchemaSubject::Report => report_schema(),
        SchemaSubject::Registry => crate::config::schema(&crate::kinds::syntaxes()),
    };
    format!("{:#}\n", schema.as_value())
}

/// A later release may add fields anywhere, even to the types that the registry keeps closed.
fn report_schema() -> schemars::Schema {
    let open = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("additionalProperties");
    });
    let settings = schemars::generate::SchemaSettings::default().with_transform(open);
    settings.into_generator().into_root_schema_for::<Report>()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn published_schemas_are_current() {
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        // `cargo package` leaves this file, and takes nothing from outside the package's folder.
        if package.join("Cargo.toml.orig").exists() {
            return;
        }
        for (subject, name) in [(SchemaSubject::Report, "report"), (SchemaSubject::Registry, "registry")] {
            let file = format!("schemas/{name}.schema.json");
            let published = std::fs::read_to_string(package.join("..").join(&file)).unwrap_or_default();
            assert!(
                published == render(subject),
                "{file} is stale: run `cargo xtask schema {name} > {file}`"
            );
        }
    }
}
