//! `completions`: a shell's completion script.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::Arguments;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(Args { shell }: Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "forgectl", &mut script);
    render::raw(&script)?;
    Ok(ExitCode::SUCCESS)
}
