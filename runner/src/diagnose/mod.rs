//! `tripline diagnose`. It prints names of variables, and nothing that the test wrote, as that may hold values.

pub mod doctor;
pub mod explain;
mod narrow;
pub mod prove;
mod search;
mod suspects;
mod trial;

use self::search::{Cause, Diagnosis, TrialRunner, diagnose};
use crate::base::error::{Error, Result};
use crate::base::glob;
use crate::base::text::{listed, one_line, shell_word};
use crate::cli::{Invoked, print, remark};
use crate::config::Family;
use crate::model::{Action, Status, Tool, variables};
use crate::project::run_steps::RunSteps;
use crate::project::{Project, TestArgs};
use crate::report::wording::Wording;

pub fn run(invoked: &Invoked, args: TestArgs) -> Result<u8> {
    let (host, registry) = (&invoked.host, invoked.load_registry()?.with_flags(&args.runner.family_flags()));
    let mut steps = RunSteps::new(host, &registry);
    let (case, skip_reason, options) = Project::consult(host, &registry, |project| {
        let case = project.find_test(&args.test, &args.build, Some(&mut steps))?;
        let skip_reason = project.skip_reason(case.family);
        Ok((case, skip_reason, project.engine.options().clone()))
    })?;
    let id = one_line(&case.id);
    match (&case.action, skip_reason) {
        (_, Some(reason)) => {
            return print(format!("{id} does not run here, as a gate is not met: {reason}\n"));
        }
        (Action::Ignore(_), _) => {
            return Err(Error::usage(format!("{id} is ignored")).help("add --run-ignored"));
        }
        (Action::Broken(output), _) => return Err(Error::setup(format!("{id} cannot be loaded:\n{output}"))),
        (Action::Run(..), None) => {}
    }
    remark(format_args!("Running {id} with and without your variables, files and labs, guarded each time"));
    let mut trials = TrialRunner { host, registry: &registry, case: &case, options, runs: 0 };
    let diagnosis = diagnose(&mut trials)?;
    let lines = describe(&diagnosis, &registry.families[case.family], &Wording::new(host, &registry));
    print(format!(
        "{id}, in {} runs:\n{}",
        trials.runs,
        lines.iter().map(|line| format!("  {line}\n")).collect::<String>()
    ))
    .map(|code| steps.finish_with(code))
}

fn describe(
    Diagnosis { clean, causes, untried }: &Diagnosis,
    family: &Family,
    wording: &Wording,
) -> Vec<String> {
    let add =
        |key: &str, value: String| format!("  fix: add `{key} = {{ {value} }}` to [family.{}]", family.name);
    let quoted = |names: &[String], sign: &str| {
        listed(names.iter().map(|name| toml::Value::from(format!("{sign}{name}"))))
    };
    let mut lines: Vec<String> =
        clean.iter().map(|it| format!("It {} in the clean environment.", ends(*it))).collect();
    for cause in causes {
        match cause {
            Cause::Flaky(first, second) => {
                return vec![format!(
                    "It is flaky: under the same conditions it {}, and then it {}.",
                    ends(*first),
                    ends(*second)
                )];
            }
            Cause::Restored(names, status) => {
                let together = if names.len() > 1 { " together" } else { "" };
                lines.push(format!("It {} with your {}{together}.", ends(*status), one_line(&listed(names))));
                lines.push(match status {
                    Status::Pass => add("env", format!("pass = [{}]", quoted(names, ""))),
                    _ => format!(
                        "  fix: none in the registry, if `env.pass` stays without it; outside tripline, use `env -u {}`",
                        shell_word(&names[0])
                    ),
                });
            }
            Cause::Inherited(names) => {
                lines
                    .push(format!("It passes without your {}, which it is given.", one_line(&listed(names))));
                lines.push(if names.iter().any(|name| variables::is_kept(name.as_ref())) {
                    add(
                        "env",
                        format!("set = {{ {} }}", listed(names.iter().map(|name| format!("{name} = \"\"")))),
                    )
                } else {
                    add("env", format!("pass = [{}]", quoted(names, "!")))
                });
            }
            Cause::Files { read, share, status } => {
                let read: Vec<String> = read.iter().map(|path| wording.path(path)).collect();
                let share: Vec<String> = share.iter().map(|path| format!("~/{}", path.display())).collect();
                lines.push(format!(
                    "It {} with your {}.",
                    ends(*status),
                    one_line(&listed(share.iter().chain(&read)))
                ));
                if !share.is_empty() {
                    lines.push(format!(
                        "  fix: add `share = [{}]` to [family.{}]",
                        quoted(&share, ""),
                        family.name
                    ));
                }
                if !read.is_empty() {
                    let globs: Vec<String> = read.iter().map(|path| glob::escape(path).to_string()).collect();
                    lines.push(add("allow", format!("read = [{}]", quoted(&globs, ""))));
                }
            }
            Cause::Layers(layers) => {
                lines.push(format!("It passes without the layer {}.", listed(layers.iter())));
                lines.push(add("layers", listed(layers.iter().map(|layer| format!("{layer} = false")))));
            }
            Cause::Labs { tools, in_pane, status } => {
                let place =
                    if *in_pane { "in a pane of the stand-in" } else { "outside the stand-in's pane" };
                let labs = if tools.is_empty() {
                    String::new()
                } else {
                    format!("with labs of {}, ", listed(tools))
                };
                lines.push(format!("It {} {labs}{place}.", ends(*status)));
                let all: Vec<String> = family.labs.iter().chain(tools).map(Tool::to_string).collect();
                let labs = (!tools.is_empty()).then(|| format!("`labs = [{}]` and ", quoted(&all, "")));
                let keys = format!(
                    "set {}`in-pane = {in_pane}` in [family.{}]",
                    labs.unwrap_or_default(),
                    family.name
                );
                lines.push(match status {
                    Status::Pass => format!("  fix: {keys}"),
                    _ => format!("  to see the call that would reach your live session, {keys}"),
                });
            }
            Cause::ObserveBy(mechanism) => {
                lines.push(format!("It passes when the observer works by {mechanism}."));
                lines.push(format!("  fix: add `observe-by = \"{mechanism}\"` to [family.{}]", family.name));
            }
            Cause::Shims => {
                lines.push("It passes without the shims that tripline puts first on its PATH.".to_owned());
                lines.push(format!("  fix: add `shims = false` to [family.{}]", family.name));
            }
            Cause::Forked => {
                lines.push(
                    "It passes in a new process, so something that its imports keep does not suit a fork."
                        .to_owned(),
                );
                lines.push(format!("  fix: add `fork = false` to [family.{}]", family.name));
            }
            Cause::Company(status) => {
                lines.push(format!("It {} in one process with the rest of its file.", ends(*status)));
                lines.push(match status {
                    Status::Pass => format!(
                        "  fix: have it set up what it needs, or set `per = \"file\"` in [family.{}]",
                        family.name
                    ),
                    _ => {
                        "  fix: have the tests before it clean up, or give it a sandbox of its own".to_owned()
                    }
                });
            }
            Cause::EmptyHome => {
                lines.push(
                    "It passes with your real HOME, so it needs a file that its empty one lacks.".to_owned(),
                );
                lines.push(format!(
                    "  fix: make that file with `setup = '...'` in [family.{}], or in the test",
                    family.name
                ));
            }
        }
    }
    if causes.is_empty() {
        lines.push(match clean {
            Some(Status::Pass) => "It does the same with your variables restored.".to_owned(),
            Some(Status::Tripped) => "No variable changes that; its findings say what it tried.".to_owned(),
            _ => "Nothing that was tried changes that.".to_owned(),
        });
    }
    if !untried.is_empty() {
        lines.push(format!("Untried: {}", one_line(&listed(untried))));
        lines.push("  These lead to something live or to your real home, and the guards in force would not make that harmless.".to_owned());
    }
    lines
}

fn ends(status: Status) -> &'static str {
    match status {
        Status::Pass => "passes",
        Status::Fail => "fails",
        Status::Skip => "skips",
        Status::Timeout => "times out",
        Status::Tripped => "trips a guard",
        Status::Cancelled => "is cancelled",
        Status::Cached => "is cached",
    }
}
