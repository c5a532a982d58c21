//! `ambit lock`: pins the tools of upstream servers, and shows what changed.

use ambit_core::text::{counted, printable};
use ambit_engine::PreviewLayout;
use ambit_tools::Change;
use serde::Serialize;

use super::context::Context;
use crate::{failure::Failure, output::indented};

#[derive(Serialize)]
struct Report {
    tools: usize,
    changes: Vec<Change>,
    written: bool,
}

pub(super) async fn run(is_check: bool, context: &Context) -> Result<(), Failure> {
    let config = context.read_config()?;
    let saved = config.saved_lock()?;
    let present = config.present_lock().await?;
    let changes = saved.changes_to(&present);
    let is_current = changes.is_empty();
    let written = !is_check && !is_current;
    if written {
        let unsaved =
            |cause| Failure::Failed(format!("cannot write {}: {cause}", config.lock_file().display()));
        config.save_lock(&present).map_err(unsaved)?;
    }
    context.output.show(&Report { tools: present.count(), changes, written }, describe)?;
    if is_check && !is_current { Err(Failure::Reported) } else { Ok(()) }
}

fn describe(Report { tools, changes, written }: &Report) -> String {
    // The reviewer must see all that the model will read.
    let shown = |Change { source, tool, change, diff }: &Change| {
        let lines = PreviewLayout {
            diff: diff.split_terminator('\n').map(Into::into).collect(),
            ..PreviewLayout::default()
        }
        .lines();
        format!("{source}: {change} {}\n{}\n", printable(tool), indented(&lines.join("\n")))
    };
    let tools = counted(*tools, "tool", "tools");
    let differences = counted(changes.len(), "change", "changes");
    let ending = match (changes.is_empty(), written) {
        (true, _) => format!("ambit.lock is current, with {tools}."),
        (false, true) => {
            format!("Locked {tools}, with {differences}. A running server takes them up on SIGHUP.")
        }
        (false, false) => format!("ambit.lock lacks {differences}. Review, and run `ambit lock`."),
    };
    changes.iter().map(shown).chain([ending]).collect()
}
