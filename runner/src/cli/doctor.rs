//! `tripline doctor`: the host's layers, and what each of them does alone.

use std::fmt::Write;

use strum::VariantArray;

use super::{Invoked, print};
use crate::base::error::{Result, exit};
use crate::confine::{Feature, landlock};
use crate::engine::{Means, Rig};
use crate::guards::control::{Harm, Shown};
use crate::model::{Guard, Layer, Layers, Mechanism, Network};

pub fn run(Invoked { host, .. }: &Invoked) -> Result<u8> {
    let mut rig = Rig::new(host)?;
    let available = rig.host_layers()?;
    let mut text = String::from("Layers\n");
    for &layer in Layer::VARIANTS {
        let _ = match (rig.refusal(Feature::Layer(layer)), landlock::abi()) {
            (Some(why), _) => {
                writeln!(text, "  {layer:<12}missing: {why}\n  {:<12}to get it: {}", "", remedy(layer, why))
            }
            (None, Ok(abi)) if layer == Layer::Landlock => {
                writeln!(text, "  {layer:<12}available (ABI {abi})")
            }
            (None, _) => writeln!(text, "  {layer:<12}available"),
        };
    }

    let means = |layers, mechanism| Means { layers, network: Network::Guarded, mechanism };
    let alone = |layer| Layers::from(layer);
    let mut rows = vec![("no layer".to_owned(), means(Layers::EMPTY, Mechanism::Notify))];
    rows.extend(available.iter().map(|layer| (layer.to_string(), means(alone(layer), Mechanism::Notify))));
    let traced = means(alone(Layer::Observer), Mechanism::Ptrace);
    if available.contains(Layer::Observer) && rig.probe(traced)? == traced {
        rows.push(("  by ptrace".to_owned(), traced));
    }
    if available.iter().count() > 1 {
        rows.push(("together".to_owned(), means(available, Mechanism::Notify)));
    }

    text += "\nA violation of each guard, against decoys, under each layer alone\n";
    let mut row = |name: &str, cells: Vec<&str>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:<10}")).collect();
        let _ = writeln!(text, "  {name:<12}{}", cells.trim_end());
    };
    row("", Guard::VARIANTS.iter().map(|guard| guard.name()).collect());
    let mut has_failed = false;
    for (name, means) in rows {
        let control = rig.control(means, host.which("git").is_some(), true)?;
        let cells: Vec<&str> =
            control.shown.iter().map(|(guard, shown)| cell(*guard, *shown, means.layers)).collect();
        has_failed |= cells.iter().any(|cell| [SILENT, LET_THROUGH].contains(cell));
        row(&name, cells);
    }
    text +=
        "\n  named: stopped, and traced to the test    stopped: without a finding    partly: but not chmod\n";
    text += "  noticed: afterwards                       -: not covered\n";
    if has_failed {
        let _ = writeln!(
            text,
            "  {SILENT}: the guard missed it               {LET_THROUGH}: the layer should have stopped it"
        );
    }
    let _ = writeln!(text, "\nSandboxes go to {}", rig.folder().parent().unwrap_or(rig.folder()).display());
    print(text).map(|code| if has_failed { exit::TRIPPED } else { code })
}

const SILENT: &str = "SILENT";
const LET_THROUGH: &str = "OPEN";

fn cell(guard: Guard, shown: Shown, layers: Layers) -> &'static str {
    match (shown.fired, shown.harm) {
        (Some(false), _) => SILENT,
        (fired, harm) if harm > most_harm(guard, layers, fired.is_some()) => LET_THROUGH,
        (Some(true), Harm::None) if layers.contains(Layer::Observer) => "named",
        (_, Harm::None) => "stopped",
        (_, Harm::Metadata) => "partly",
        (Some(true), Harm::Full) => "noticed",
        (None, Harm::Full) => "-",
    }
}

/// What these layers promise of a guard that the host can have.
fn most_harm(guard: Guard, layers: Layers, is_available: bool) -> Harm {
    let abi = if layers.contains(Layer::Landlock) { landlock::abi().unwrap_or(0) } else { 0 };
    match guard {
        Guard::Leak | Guard::Env => Harm::Full,
        _ if layers.contains(Layer::Observer) && is_available => Harm::None,
        Guard::Home | Guard::Signal if layers.contains(Layer::Namespaces) => Harm::None,
        Guard::Home if abi > 0 => Harm::Metadata,
        Guard::Signal if abi >= 6 => Harm::None,
        Guard::Session if abi >= 9 => Harm::None,
        _ => Harm::Full,
    }
}

fn remedy(layer: Layer, why: &str) -> &'static str {
    match layer {
        _ if !cfg!(target_os = "linux") => "run the tests on Linux too, as in CI",
        Layer::Observer | Layer::Namespaces
            if why.contains("outer tripline") || why.contains("mounts are denied") =>
        {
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
