//! `ambit tools`: lists the tools that a caller is offered.

use ambit_engine::Catalog;

use super::context::Context;
use crate::{caller::CallerFlags, failure::Failure, output::columns};

pub(super) async fn run(caller: CallerFlags, context: &Context) -> Result<(), Failure> {
    context.output.show(&context.snapshot().await?.catalog(&caller.issue()), describe)
}

fn describe(catalog: &Catalog<'_>) -> String {
    if catalog.tools.is_empty() && catalog.dropped.is_empty() && catalog.client_tools.is_empty() {
        return "No rule gives this caller a tool. Name a role that one does, with `--role`.".into();
    }
    let offered = catalog.tools.iter().map(|tool| {
        let summary = tool.description.lines().next().unwrap_or_default();
        [tool.name.into(), tool.security.risk.to_string(), summary.into()]
    });
    let withheld =
        catalog.dropped.iter().map(|tool| [tool.name.clone(), "withheld".into(), tool.reason.clone()]);
    let of_clients = catalog
        .client_tools
        .iter()
        .map(|name| [name.clone(), "client".into(), "A client with a user interface runs it.".into()]);
    columns(offered.chain(of_clients).chain(withheld))
}
