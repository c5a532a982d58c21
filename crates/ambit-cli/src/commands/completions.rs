use clap::CommandFactory;
use clap_complete::{Shell, generate};

use crate::{Cli, failure::Failure, output::Output};

pub(super) fn print(shell: Shell) -> Result<(), Failure> {
    // Into memory, because the generator panics if it cannot write.
    let mut script = Vec::new();
    generate(shell, &mut Cli::command(), "ambit", &mut script);
    Output::Text.show(&String::from_utf8_lossy(&script), |script| script.to_string())
}
