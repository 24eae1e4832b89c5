//! The page of `tripline doctor`: the host's layers, and what each of them does alone.
//!
//! The first part lists the layers, with a remedy for each that is missing. The second is a table: under each layer, a
//! control commits a violation of each guard against decoys. Each result is held against the layer's stated strength.

mod remedies;

use std::fmt::Write;

use strum::VariantArray;

use self::remedies::HostSigns;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::{listed, one_line};
use crate::config::Registry;
use crate::confine::{Enforcement, Strength, each_layer};
use crate::engine::Engine;
use crate::guards::control::{ControlResult, Harm};
use crate::model::{Feature, Guard, Layer, Layers, Mechanism, Obstacle, Refusal, SESSION_TOOLS};
use crate::project::Project;
use crate::report::wording;
use crate::sys::signals;

#[derive(Default)]
pub struct DoctorPage {
    pub text: String,
    /// Whether a guard missed a violation, or a layer did less than it states.
    pub has_failed: bool,
}

pub fn examine(host: &Host) -> Result<DoctorPage> {
    // The project is the root of the file system, so that no repository is asked anything.
    let registry = Registry { root: "/".into(), ..Registry::default() };
    Project::consult(host, &registry, |project| write_page(&mut project.engine))
}

fn write_page(engine: &mut Engine) -> Result<DoctorPage> {
    let mut page = DoctorPage::default();
    let (together, refusals) = engine.probe_host(Enforcement::of(Layers::ALL))?;
    page.add_layers(together, &refusals);
    let rows = table_rows(engine, together)?;
    page.add_table(engine, &rows)?;

    let tools = listed(SESSION_TOOLS);
    page.text +=
        &format!("\nWithout the observer, `session` also stops and names a call through PATH of {tools}\n");
    let folder = engine.run_folder()?;
    page.text += &format!("\nSandboxes go to {}\n", folder.parent().unwrap_or(folder).display());
    Ok(page)
}

impl DoctorPage {
    /// `together` and `refusals` are the host's answer to a request for all layers.
    fn add_layers(&mut self, together: Enforcement, refusals: &[Refusal]) {
        let signs = HostSigns::read("/".as_ref());
        self.text += "Layers\n";
        for &layer in Layer::VARIANTS {
            let name = layer.to_string();
            if let Some(refusal) = Feature::Layer(layer).refusal_among(refusals) {
                // Seatbelt is not worth a line on a host that is no Mac.
                if refusal.obstacle != Obstacle::NoMac {
                    self.add_line(&name, &format!("missing: {}", wording::refusal(refusal)));
                    self.add_line("", &format!("to get it: {}", signs.remedy(layer, &refusal.obstacle)));
                }
            } else if let Some(abi) = each_layer(layer.into()).find_map(|confining| confining.abi()) {
                self.add_line(&name, &format!("available (ABI {abi})"));
            } else if layer == Layer::Observer && together.mechanism == Mechanism::Ptrace {
                self.add_line(&name, "available by ptrace only, as another seccomp listener is in force");
                if let Some(way) = signs.way_out_of_wsl_listener() {
                    self.add_line("", &format!("for speed: {way}"));
                }
            } else {
                self.add_line(&name, "available");
            }
        }
    }

    fn add_table(&mut self, engine: &mut Engine, rows: &[DoctorRow]) -> Result<()> {
        self.text += "\nA violation of each guard, against decoys, under each layer alone\n";
        let headings: Vec<&str> = Guard::VARIANTS.iter().map(|guard| guard.name()).collect();
        self.add_cells("", &headings);
        for row in rows {
            self.add_row(engine, row)?;
        }
        self.text += "\n  named: stopped, and traced to the test    stopped: without a finding    partly: but not chmod\n";
        self.text += "  noticed: afterwards                       -: not covered\n";
        if rows.iter().any(|row| row.needs_namespaces) {
            self.text += "  *: with namespaces, as this host gives it only there\n";
        }
        if self.has_failed {
            self.text +=
                "  SILENT: the guard missed it               OPEN: the layer should have stopped it\n";
        }
        Ok(())
    }

    /// Runs the control under the row's layers.
    fn add_row(&mut self, engine: &mut Engine, row: &DoctorRow) -> Result<()> {
        let name = if row.needs_namespaces { format!("{} *", row.name) } else { row.name.clone() };
        let results = match engine.try_layers(row.enforcement) {
            Ok(results) => results,
            Err(error) => {
                signals::check()?;
                self.add_cells(&name, &[&format!("FAILED: {}", one_line(&error.message()))]);
                self.has_failed = true;
                return Ok(());
            }
        };
        let is_seatbelt = row.enforcement.layers == Layer::Seatbelt;
        let mut cells = Vec::new();
        for (guard, result) in results {
            let cell = judge(result, row.enforcement.strength(guard), is_seatbelt);
            self.has_failed |= matches!(cell, Cell::Silent | Cell::Open);
            cells.push(cell.into());
        }
        self.add_cells(&name, &cells);
        Ok(())
    }

    fn add_cells(&mut self, name: &str, cells: &[&str]) {
        let padded: String = cells.iter().map(|cell| format!("{cell:<10}")).collect();
        self.add_line(name, padded.trim_end());
    }

    fn add_line(&mut self, name: &str, text: &str) {
        let _ = writeln!(self.text, "  {name:<12}{text}");
    }
}

/// The layers under which one control runs.
struct DoctorRow {
    name: String,
    enforcement: Enforcement,
    /// Whether the host gives the row's layer only together with namespaces.
    needs_namespaces: bool,
}

impl DoctorRow {
    fn new(name: &str, enforcement: Enforcement) -> Self {
        Self { name: name.to_owned(), enforcement, needs_namespaces: false }
    }
}

/// No layer, each available layer alone, and all of them together.
fn table_rows(engine: &mut Engine, together: Enforcement) -> Result<Vec<DoctorRow>> {
    let mut rows = vec![DoctorRow::new("no layer", Enforcement::of(Layers::EMPTY))];
    for layer in together.layers {
        let mut alone = granted(engine, Enforcement::of(layer.into()))?;
        // On some hosts only a namespace gives the right to look into a test, as under `ptrace_scope = 2`.
        let needs_namespaces = alone.layers.is_empty();
        if needs_namespaces {
            alone = granted(engine, Enforcement::of(layer | Layer::Namespaces))?;
        }
        rows.push(DoctorRow { name: layer.to_string(), enforcement: alone, needs_namespaces });
        let traced = Enforcement { mechanism: Mechanism::Ptrace, ..alone };
        if layer == Layer::Observer && alone != traced && granted(engine, traced)? == traced {
            rows.push(DoctorRow::new("  by ptrace", traced));
        }
    }
    if together.layers.len() > 1 {
        rows.push(DoctorRow::new("together", together));
    }
    Ok(rows)
}

fn granted(engine: &mut Engine, wanted: Enforcement) -> Result<Enforcement> {
    let (granted, _refusals) = engine.probe_host(wanted)?;
    Ok(granted)
}

/// What became of one violation. The legend under the table explains each word.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Cell {
    Named,
    Stopped,
    Partly,
    Noticed,
    #[strum(serialize = "-")]
    Unprotected,
    #[strum(serialize = "SILENT")]
    Silent,
    #[strum(serialize = "OPEN")]
    Open,
}

/// Holds what the layers did against the strength that they state.
fn judge(result: ControlResult, stated: Strength, is_seatbelt: bool) -> Cell {
    let ControlResult { fired, harm } = result;
    let tolerated_harm = match stated {
        // Seatbelt promises only what its self-check shows.
        _ if is_seatbelt => Harm::Full,
        // The violation could not be tried, as with `network` on a host that has no loopback.
        Strength::StopsAndNames if fired.is_none() => Harm::Full,
        Strength::StopsAndNames | Strength::StopsSilently => Harm::None,
        Strength::ContentOnly => Harm::Metadata,
        Strength::None => Harm::Full,
    };
    match (fired, harm) {
        (Some(false), _) => Cell::Silent,
        _ if harm > tolerated_harm => Cell::Open,
        (Some(true), Harm::None) if stated == Strength::StopsAndNames => Cell::Named,
        (_, Harm::None) => Cell::Stopped,
        (_, Harm::Metadata) => Cell::Partly,
        (Some(true), Harm::Full) => Cell::Noticed,
        (None, Harm::Full) => Cell::Unprotected,
    }
}
