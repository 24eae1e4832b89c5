//! `tripline doctor`: the host's layers, and what each of them does alone.

mod remedies;

use std::fmt::Write;

use strum::VariantArray;

use self::remedies::HostSigns;
use crate::base::error::{Result, exit};
use crate::base::text::{listed, one_line};
use crate::cli::{Invoked, print};
use crate::config::Registry;
use crate::confine::{Coverage, Enforcement, each_layer};
use crate::engine::Engine;
use crate::guards::control::{ControlResult, Harm};
use crate::model::{Feature, Guard, Layer, Layers, Mechanism, Obstacle, SESSION_TOOLS};
use crate::project::Project;
use crate::report::wording;
use crate::sys::signals;

pub fn run(Invoked { host, .. }: &Invoked) -> Result<u8> {
    // At the root of the file system, so that no repository is asked anything.
    let registry = Registry { root: "/".into(), ..Registry::default() };
    let (text, has_failed) = Project::consult(host, &registry, |project| examine(&mut project.engine))?;
    print(text).map(|code| if has_failed { exit::TRIPPED } else { code })
}

/// The page, and whether a guard or a layer failed.
fn examine(engine: &mut Engine) -> Result<(String, bool)> {
    let (together, refusals) = engine.probe_host(Enforcement::of(Layers::ALL))?;
    let (available, host) = (together.layers, HostSigns::read("/".as_ref()));
    let mut text = String::from("Layers\n");
    for &layer in Layer::VARIANTS {
        let refusal = Feature::Layer(layer).refusal_among(&refusals);
        let _ = match (refusal, each_layer(layer.into()).find_map(|it| it.abi())) {
            (Some(why), _) if why.obstacle == Obstacle::NoMac => Ok(()),
            (Some(why), _) => {
                let (why, remedy) = (wording::refusal(why), host.remedy(layer, &why.obstacle));
                writeln!(text, "  {layer:<12}missing: {why}\n  {:<12}to get it: {remedy}", "")
            }
            (None, Some(abi)) => writeln!(text, "  {layer:<12}available (ABI {abi})"),
            (None, None) if layer == Layer::Observer && together.mechanism == Mechanism::Ptrace => {
                writeln!(
                    text,
                    "  {layer:<12}available by ptrace only, as another seccomp listener is in force{}",
                    host.way_out_of_wsl_listener()
                        .map(|way| format!("\n  {:<12}for speed: {way}", ""))
                        .unwrap_or_default()
                )
            }
            (None, None) if layer == Layer::Seatbelt => {
                writeln!(text, "  {layer:<12}available to a family with `layers = {{ seatbelt = true }}`")
            }
            (None, None) => writeln!(text, "  {layer:<12}available"),
        };
    }

    let mut rows = vec![("no layer".to_owned(), Enforcement::of(Layers::EMPTY))];
    let mut needs_namespaces = false;
    for layer in available {
        let mut alone = engine.probe_host(Enforcement::of(layer.into()))?.0;
        let mut name = layer.to_string();
        // Where only a namespace gives the right to look into a test, as under `ptrace_scope = 2`.
        if alone.layers.is_empty() {
            alone = engine.probe_host(Enforcement::of(layer | Layer::Namespaces))?.0;
            (name, needs_namespaces) = (name + " *", true);
        }
        rows.push((name, alone));
        let traced = Enforcement { mechanism: Mechanism::Ptrace, ..alone };
        if layer == Layer::Observer && alone != traced && engine.probe_host(traced)?.0 == traced {
            rows.push(("  by ptrace".to_owned(), traced));
        }
    }
    if available.len() > 1 {
        rows.push(("together".to_owned(), together));
    }

    text += "\nA violation of each guard, against decoys, under each layer alone\n";
    let mut row = |name: &str, cells: Vec<&str>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:<10}")).collect();
        let _ = writeln!(text, "  {name:<12}{}", cells.trim_end());
    };
    row("", Guard::VARIANTS.iter().map(|guard| guard.name()).collect());
    let mut has_failed = false;
    for (name, enforcement) in rows {
        let control = match engine.try_layers(enforcement) {
            Ok(control) => control,
            Err(error) => {
                signals::check()?;
                row(&name, vec![&format!("FAILED: {}", one_line(&error.message()))]);
                has_failed = true;
                continue;
            }
        };
        let cells: Vec<Cell> = control
            .iter()
            .map(|(guard, result)| {
                cell(*result, enforcement.coverage(*guard), enforcement.layers == Layer::Seatbelt)
            })
            .collect();
        has_failed |= cells.iter().any(|cell| matches!(cell, Cell::Silent | Cell::Open));
        row(&name, cells.into_iter().map(Into::into).collect());
    }
    text +=
        "\n  named: stopped, and traced to the test    stopped: without a finding    partly: but not chmod\n";
    text += "  noticed: afterwards                       -: not covered\n";
    if needs_namespaces {
        text += "  *: with namespaces, as this host gives it only there\n";
    }
    if has_failed {
        text += "  SILENT: the guard missed it               OPEN: the layer should have stopped it\n";
    }
    let _ = writeln!(
        text,
        "\nWithout the observer, `session` also stops and names a call through PATH of {}",
        listed(SESSION_TOOLS)
    );
    let folder = engine.run_folder()?;
    let _ = writeln!(text, "\nSandboxes go to {}", folder.parent().unwrap_or(folder).display());
    Ok((text, has_failed))
}

#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Cell {
    Named,
    Stopped,
    Partly,
    Noticed,
    #[strum(serialize = "-")]
    Uncovered,
    #[strum(serialize = "SILENT")]
    Silent,
    #[strum(serialize = "OPEN")]
    Open,
}

/// Holds what the layers did against what they state.
fn cell(ControlResult { fired, harm }: ControlResult, stated: Coverage, is_tentative: bool) -> Cell {
    let most_harm = match stated {
        // Such as `network` on a host with no loopback.
        Coverage::Whole if fired.is_none() => Harm::Full,
        Coverage::Whole | Coverage::Unnamed => Harm::None,
        Coverage::Content => Harm::Metadata,
        Coverage::None => Harm::Full,
    };
    // Seatbelt promises only what its self-check shows.
    let most_harm = if is_tentative { Harm::Full } else { most_harm };
    match (fired, harm) {
        (Some(false), _) => Cell::Silent,
        _ if harm > most_harm => Cell::Open,
        (Some(true), Harm::None) if stated == Coverage::Whole => Cell::Named,
        (_, Harm::None) => Cell::Stopped,
        (_, Harm::Metadata) => Cell::Partly,
        (Some(true), Harm::Full) => Cell::Noticed,
        (None, Harm::Full) => Cell::Uncovered,
    }
}
