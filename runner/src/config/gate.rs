//! Gates: the entries of a family's `requires`, such as `"herdr >=0.8"`, `"env:CI"` or `"os:linux"`.
//!
//! This file reads and writes their spelling. `engine/gates.rs` decides whether the machine meets them.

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

/// One condition on a program's version, such as `>=0.8`.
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

/// The operating systems that a gate may name, as `std::env::consts::OS` spells them.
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
    /// The error is advice on what to write instead.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(char::is_control) {
            return Err("a gate cannot hold control characters".to_owned());
        }
        let Some((prefix, rest)) = text.split_once(':') else { return parse_program(text.trim()) };
        let rest = rest.trim();
        match prefix.trim() {
            "env" => parse_variable(rest),
            "os" => parse_systems(rest),
            "layer" => parse_layer(rest),
            unknown => Err(suggest(&format!("{unknown}:"), ["env:", "os:", "layer:"], "prefixes")),
        }
    }
}

fn parse_variable(text: &str) -> Result<Gate, String> {
    let (name, value) = match text.split_once('=') {
        Some((name, value)) => (name.trim(), Some(value.trim().to_owned())),
        None => (text, None),
    };
    let is_name = !name.is_empty()
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_name || value.as_deref() == Some("") {
        return Err("write \"env:NAME\" or \"env:NAME=value\"".to_owned());
    }
    Ok(Gate::Variable { name: name.to_owned(), value })
}

fn parse_systems(text: &str) -> Result<Gate, String> {
    let mut systems = Vec::new();
    for written in text.split('|') {
        let name = written.trim().to_lowercase();
        if matches!(name.as_str(), "darwin" | "osx" | "mac") {
            return Err("did you mean `macos`?".to_owned());
        }
        if !SYSTEMS.contains(&name.as_str()) {
            return Err(suggest(&name, SYSTEMS, "systems, joined by `|`,"));
        }
        systems.push(name);
    }
    Ok(Gate::Os(systems))
}

fn parse_layer(name: &str) -> Result<Gate, String> {
    match Layer::VARIANTS.iter().find(|layer| layer.name() == name) {
        Some(layer) => Ok(Gate::Layer(*layer)),
        None => Err(suggest(name, Layer::VARIANTS.iter().map(|layer| layer.name()), "layers")),
    }
}

fn parse_program(text: &str) -> Result<Gate, String> {
    const HELP: &str = "write one program a string, like \"herdr\", \"herdr >=0.8\" or \"tmux >=3.2, <4\"";
    let name_end = text.find(|character: char| character.is_whitespace() || "<>=,|^~!$".contains(character));
    let (name, written_bounds) = text.split_at(name_end.unwrap_or(text.len()));
    if name.is_empty() {
        return Err(HELP.to_owned());
    }
    let mut bounds = Vec::new();
    if !written_bounds.is_empty() {
        for written in written_bounds.split(',') {
            bounds.push(parse_bound(written.trim()).ok_or(HELP)?);
        }
    }
    Ok(Gate::Program { name: name.to_owned(), bounds })
}

fn parse_bound(text: &str) -> Option<VersionBound> {
    let (sign, operator) = SIGNS.into_iter().find(|(sign, _)| text.starts_with(sign))?;
    let number = text[sign.len()..].trim();
    let mut version = Vec::new();
    for part in number.strip_prefix('v').unwrap_or(number).split('.') {
        version.push(part.parse().ok()?);
    }
    Some(VersionBound { operator, version })
}

impl Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program { name, bounds } => {
                f.write_str(name)?;
                for (index, bound) in bounds.iter().enumerate() {
                    let separator = if index == 0 { " " } else { ", " };
                    write!(f, "{separator}{bound}")?;
                }
                Ok(())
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
