//! `tripline prove`.

use std::num::NonZeroUsize;

use super::{CommandContext, needless_flags, print};
use crate::base::error::Result;
use crate::checkout::with_own_programs;
use crate::config::FamilyFlags;
use crate::diagnose::prove::{self, ProofRequest};
use crate::kinds::BuildOptions;
use crate::project::BeforeAndAfter;

#[derive(clap::Args)]
pub struct Args {
    /// The family to try
    #[arg(long, value_name = "F")]
    family: String,
    /// How often its tests run side by side
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// How many run at once then [default: two a processor]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    jobs: Option<u16>,
    /// Decides the shuffled orders
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    build: BuildOptions,
}

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    let flags = FamilyFlags { force_parallel: true, retries: Some(0), ..FamilyFlags::default() };
    let registry = context.load_registry()?.with_flags(&flags);
    let family = [registry.family_named(&args.family)?];
    needless_flags::check_build_flags(&registry, &args.build, &family, &family)?;
    let host = &with_own_programs(&context.host, &registry);
    let request = ProofRequest {
        family: &args.family,
        rounds: args.rounds.get(),
        jobs: args.jobs.map(usize::from),
        seed: args.seed,
        build: &args.build,
    };
    let mut steps = BeforeAndAfter::new(host, &registry);
    let proof = prove::run(host, &registry, &request, &mut steps)?;
    print(proof.page)?;
    Ok(steps.finish_with(proof.exit_code))
}
