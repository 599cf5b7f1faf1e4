//! `completions`: a shell's completion script.

use clap::CommandFactory;

use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(Args { shell }: Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "forgectl", &mut script);
    render::raw(&script)?;
    Ok(ExitCode::SUCCESS)
}
