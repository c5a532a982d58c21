//! The chat page, which is the same `<ambit-chat>` that an app embeds.

use ambit_core::percent_encoded;
use maud::html;

use super::{layout::empty_state, page::Page};
use crate::http::{error::HttpResult, paths::CHAT_SCRIPT};

pub(super) async fn show(page: Page) -> HttpResult {
    let caller = page.caller()?;
    let snapshot = page.engine().snapshot();
    let agents = Vec::from_iter(snapshot.agents.values().filter(|agent| agent.admits(caller)));
    let chosen = match page.field("agent") {
        "" => agents.first().copied(),
        name => Some(snapshot.agent_for(caller, name)?),
    };
    Ok(page.render("Chat", html! {
        div.heading.split {
            div { h1 { "Chat" } p { "The agent acts as you, under the same rules." } }
            @if agents.len() > 1 {
                div.actions {
                    @for agent in &agents {
                        @let is_chosen = chosen.is_some_and(|chosen| chosen.name == agent.name);
                        a.button href=(page.url(&format!("/chat?agent={}", percent_encoded(agent.name.as_str())))) aria-current=[is_chosen.then_some("true")] { (agent.name) }
                    }
                }
            }
        }
        @if let Some(agent) = chosen {
            @if agent.is_scripted() { p.notice { "This agent's model is scripted." } }
            ambit-chat agent=(agent.name) url=(page.url("/api")) run-url=(page.url("/runs/")) {}
            script src={ (page.proxy_prefix()) (CHAT_SCRIPT) } defer {}
        } @else {
            (empty_state("No agents", "None is configured for your roles."))
        }
    }))
}
