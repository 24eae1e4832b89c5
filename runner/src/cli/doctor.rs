//! `tripline doctor`: the host's layers, and what each of them does alone.

use std::fmt::Write;

use strum::VariantArray;

use super::project::Project;
use super::{Invoked, print};
use crate::base::error::{Result, exit};
use crate::base::text::listed;
use crate::config::Registry;
use crate::confine::{Coverage, Enforcement, each_layer};
use crate::engine::Engine;
use crate::guards::control::{ControlResult, Harm};
use crate::model::{Feature, Guard, Layer, Layers, Mechanism, Obstacle, SESSION_TOOLS};
use crate::report::wording;

pub fn run(Invoked { host, .. }: &Invoked) -> Result<u8> {
    // At the root of the file system, so that no repository is asked anything.
    let registry = Registry { root: "/".into(), ..Registry::default() };
    let (text, has_failed) = Project::consult(host, &registry, |project| examine(&mut project.engine))?;
    print(text).map(|code| if has_failed { exit::TRIPPED } else { code })
}

/// The page, and whether a guard or a layer failed.
fn examine(engine: &mut Engine) -> Result<(String, bool)> {
    let (Enforcement { layers: available, .. }, refusals) =
        engine.probe_host(Enforcement::of(Layers::ALL))?;
    let mut text = String::from("Layers\n");
    for &layer in Layer::VARIANTS {
        let refusal = Feature::Layer(layer).refusal_among(&refusals);
        let _ = match (refusal, each_layer(layer.into()).find_map(|it| it.abi())) {
            (Some(why), _) => {
                let (why, remedy) = (wording::refusal(why), remedy(layer, &why.obstacle));
                writeln!(text, "  {layer:<12}missing: {why}\n  {:<12}to get it: {remedy}", "")
            }
            (None, Some(abi)) => writeln!(text, "  {layer:<12}available (ABI {abi})"),
            (None, None) => writeln!(text, "  {layer:<12}available"),
        };
    }

    let mut rows = vec![("no layer".to_owned(), Enforcement::of(Layers::EMPTY))];
    rows.extend(available.iter().map(|layer| (layer.to_string(), Enforcement::of(layer.into()))));
    let traced = Enforcement { mechanism: Mechanism::Ptrace, ..Enforcement::of(Layer::Observer.into()) };
    if available.contains(Layer::Observer) && engine.probe_host(traced)?.0 == traced {
        rows.push(("  by ptrace".to_owned(), traced));
    }
    if available.len() > 1 {
        rows.push(("together".to_owned(), Enforcement::of(available)));
    }

    text += "\nA violation of each guard, against decoys, under each layer alone\n";
    let mut row = |name: &str, cells: Vec<&str>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:<10}")).collect();
        let _ = writeln!(text, "  {name:<12}{}", cells.trim_end());
    };
    row("", Guard::VARIANTS.iter().map(|guard| guard.name()).collect());
    let mut has_failed = false;
    for (name, enforcement) in rows {
        let control = engine.try_layers(enforcement)?;
        let cells: Vec<Cell> =
            control.iter().map(|(guard, result)| cell(*result, enforcement.coverage(*guard))).collect();
        has_failed |= cells.iter().any(|cell| matches!(cell, Cell::Silent | Cell::Open));
        row(&name, cells.into_iter().map(Into::into).collect());
    }
    text +=
        "\n  named: stopped, and traced to the test    stopped: without a finding    partly: but not chmod\n";
    text += "  noticed: afterwards                       -: not covered\n";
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
fn cell(ControlResult { fired, harm }: ControlResult, stated: Coverage) -> Cell {
    let most_harm = match stated {
        // Such as `network` on a host with no loopback.
        Coverage::Whole if fired.is_none() => Harm::Full,
        Coverage::Whole | Coverage::Unnamed => Harm::None,
        Coverage::Content => Harm::Metadata,
        Coverage::None => Harm::Full,
    };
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

fn remedy(layer: Layer, obstacle: &Obstacle) -> &'static str {
    match layer {
        _ if *obstacle == Obstacle::OtherSystem => "run the tests on Linux too, as in CI",
        _ if matches!(obstacle, Obstacle::OtherListener | Obstacle::NoMounts) => {
            "inside another tripline, give that family `layers = { namespaces = false, landlock = false, \
             observer = false }`; under AppArmor, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        }
        Layer::Namespaces => {
            "on Ubuntu 24.04 and later, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, \
             `sysctl user.max_user_namespaces=15000`; in Docker, run with --privileged"
        }
        Layer::Landlock => {
            "use Linux 5.19 or later with `landlock` in /sys/kernel/security/lsm, and Docker 23 or later"
        }
        Layer::Observer => {
            "use Linux 5.5 or later with CONFIG_SECCOMP_FILTER, and kernel.yama.ptrace_scope at 0 or 1"
        }
    }
}
