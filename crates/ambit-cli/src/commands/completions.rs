//! `ambit completions`: prints a shell's completion script.

use clap::Command;
use clap_complete::{Shell, generate};

use crate::{failure::Failure, output::Output};

pub(super) fn print(shell: Shell, mut command: Command) -> Result<(), Failure> {
    // The script goes into a buffer first, because the generator panics if it cannot write.
    let mut script = Vec::new();
    generate(shell, &mut command, "ambit", &mut script);
    Output::Text.show(&String::from_utf8_lossy(&script), |script| script.to_string())
}
