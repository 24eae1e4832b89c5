//! Gates, and how they are spelled.

use std::fmt::{self, Display};
use std::str::FromStr;

use strum::VariantArray;

use crate::base::text::suggest;
use crate::model::Layer;

/// Something that a family needs of the machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gate {
    /// A program on PATH, whose version meets every bound.
    Program { name: String, bounds: Vec<VersionBound> },
    /// A variable that is set, to this value if one is given. Tests of the family get it.
    Variable { name: String, value: Option<String> },
    /// One of these operating systems.
    Os(Vec<String>),
    /// A layer that the host has.
    Layer(Layer),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionBound {
    pub operator: BoundOperator,
    pub version: Vec<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BoundOperator {
    Below,
    AtMost,
    Exactly,
    AtLeast,
    Above,
}

/// As `std::env::consts::OS` names them.
const SYSTEMS: [&str; 6] = ["linux", "macos", "freebsd", "netbsd", "openbsd", "illumos"];

/// Longer signs come first, as they start with the shorter ones.
const SIGNS: [(&str, BoundOperator); 6] = [
    (">=", BoundOperator::AtLeast),
    ("<=", BoundOperator::AtMost),
    ("==", BoundOperator::Exactly),
    (">", BoundOperator::Above),
    ("<", BoundOperator::Below),
    ("=", BoundOperator::Exactly),
];

impl FromStr for Gate {
    /// What to write instead.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(char::is_control) {
            return Err("a gate cannot hold control characters".to_owned());
        }
        match text.split_once(':').map(|(kind, rest)| (kind.trim(), rest.trim())) {
            Some(("env", variable)) => parse_variable(variable),
            Some(("os", systems)) => {
                systems.split('|').map(parse_system).collect::<Result<_, _>>().map(Self::Os)
            }
            Some(("layer", name)) => match Layer::VARIANTS.iter().find(|layer| layer.name() == name) {
                Some(layer) => Ok(Self::Layer(*layer)),
                None => Err(suggest(name, Layer::VARIANTS.iter().map(|layer| layer.name()), "layers")),
            },
            Some((kind, _)) => Err(suggest(&format!("{kind}:"), ["env:", "os:", "layer:"], "prefixes")),
            None => parse_program(text.trim()),
        }
    }
}

fn parse_variable(text: &str) -> Result<Gate, String> {
    let (name, value) = match text.split_once('=') {
        Some((name, value)) => (name.trim(), Some(value.trim().to_owned())),
        None => (text, None),
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || value.as_deref() == Some("") {
        return Err("write \"env:NAME\" or \"env:NAME=value\"".to_owned());
    }
    Ok(Gate::Variable { name: name.to_owned(), value })
}

fn parse_system(name: &str) -> Result<String, String> {
    match name.trim().to_lowercase() {
        name if SYSTEMS.contains(&name.as_str()) => Ok(name),
        name if matches!(name.as_str(), "darwin" | "osx" | "mac") => Err("did you mean `macos`?".to_owned()),
        name => Err(suggest(&name, SYSTEMS, "systems, joined by `|`,")),
    }
}

fn parse_program(text: &str) -> Result<Gate, String> {
    let forms = "write one program a string, like \"herdr\", \"herdr >=0.8\" or \"tmux >=3.2, <4\"";
    let name_ends = text.find(|c: char| c.is_whitespace() || "<>=,|^~!$".contains(c));
    let (name, range) = text.split_at(name_ends.unwrap_or(text.len()));
    let bounds =
        if range.is_empty() { Some(Vec::new()) } else { range.split(',').map(parse_bound).collect() };
    match bounds {
        Some(bounds) if !name.is_empty() => Ok(Gate::Program { name: name.to_owned(), bounds }),
        _ => Err(forms.to_owned()),
    }
}

fn parse_bound(text: &str) -> Option<VersionBound> {
    let (operator, number) = SIGNS
        .iter()
        .find_map(|(sign, operator)| Some((*operator, text.trim().strip_prefix(sign)?.trim())))?;
    let parts = number.strip_prefix('v').unwrap_or(number).split('.');
    Some(VersionBound { operator, version: parts.map(|part| part.parse().ok()).collect::<Option<_>>()? })
}

impl Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program { name, bounds } => {
                f.write_str(name)?;
                let separators = std::iter::once(" ").chain(std::iter::repeat(", "));
                bounds
                    .iter()
                    .zip(separators)
                    .try_for_each(|(bound, separator)| write!(f, "{separator}{bound}"))
            }
            Self::Variable { name, value: None } => write!(f, "env:{name}"),
            Self::Variable { name, value: Some(value) } => write!(f, "env:{name}={value}"),
            Self::Os(systems) => write!(f, "os:{}", systems.join("|")),
            Self::Layer(layer) => write!(f, "layer:{layer}"),
        }
    }
}

impl Display for VersionBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.operator {
            BoundOperator::Below => "<",
            BoundOperator::AtMost => "<=",
            BoundOperator::Exactly => "=",
            BoundOperator::AtLeast => ">=",
            BoundOperator::Above => ">",
        };
        let parts: Vec<String> = self.version.iter().map(u64::to_string).collect();
        write!(f, "{sign}{}", parts.join("."))
    }
}

impl VersionBound {
    /// Compares only as many parts as the bound has, so `=3.2` and `<=3.2` both admit 3.2.1, as in Cargo.
    pub fn admits(&self, version: &[u64]) -> bool {
        let padded = version.iter().chain(std::iter::repeat(&0));
        let order = padded.take(self.version.len()).cmp(&self.version);
        match self.operator {
            BoundOperator::Below => order.is_lt(),
            BoundOperator::AtMost => order.is_le(),
            BoundOperator::Exactly => order.is_eq(),
            BoundOperator::AtLeast => order.is_ge(),
            BoundOperator::Above => order.is_gt(),
        }
    }
}
