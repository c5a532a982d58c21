//! The pages on which a user connects an OAuth client, and revokes it.

use std::time::Duration;

use ambit_core::{Error, is_loopback, text::printable};
use ambit_engine::{escaped, person};
use axum::response::{IntoResponse, Redirect};
use maud::html;

use super::{layout::empty_state, page::Page};
use crate::http::{
    connections::Connections,
    error::HttpResult,
    middleware::session::{LinkedUser, Session},
    oauth::{self, AuthorizationRequest},
};

/// A console session lasts for hours, in which the app may have removed its user. So consent needs a recent one.
const MAX_SESSION_AGE: Duration = Duration::from_mins(10);

/// Marks a page whose form leads to another site.
#[derive(Clone)]
pub(super) struct FormLeavesSite;

impl Page {
    fn authorization_request(&self) -> Result<AuthorizationRequest<'_>, Error> {
        AuthorizationRequest::parse(&self.state, &self.headers, |name| self.field(name))
    }

    /// Has the app vouch for the person, and then asks for their consent.
    fn start_authorization(&self) -> HttpResult {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(AuthorizationRequest::PARAMETERS.map(|name| (name, self.field(name))));
        self.send_to_app(&format!("/consent?{}", query.finish()))
    }

    async fn recently_vouched(&self) -> Result<Option<LinkedUser>, Error> {
        let ledger = self.engine().ledger();
        Ok(match ledger.kv().get(&self.cookie.storage_key()).await? {
            Some(Session::Linked(user)) if ledger.now() < user.vouched_at + MAX_SESSION_AGE => Some(user),
            _ => None,
        })
    }
}

pub(super) async fn authorize(page: Page) -> HttpResult {
    oauth::settings(&page.state)?;
    page.authorization_request()?;
    page.start_authorization()
}

pub(super) async fn ask(page: Page) -> HttpResult {
    let settings = oauth::settings(&page.state)?;
    let request = page.authorization_request()?;
    let Some(LinkedUser { tenant_name, .. }) = page.recently_vouched().await? else {
        return page.start_authorization();
    };
    let request = request.verify(&settings).await?;
    let caller = page.caller()?;
    let snapshot = page.engine().snapshot();
    let offers_writes = request.response.asks_to_write
        && snapshot
            .catalog(caller)
            .tools
            .iter()
            .filter_map(|tool| snapshot.registry.get(tool.name))
            .any(|tool| tool.spec.security.risk.changes_state());
    let tenant = tenant_name.or_else(|| caller.tenant().map(|tenant| format!("Tenant {tenant}")));
    let days = settings.connection_lifetime().as_secs() / (24 * 60 * 60);
    let mut response = page.render_signed_out("Connect a client", html! {
        h1 { "Connect " bdi { (escaped(&request.client.name)) } "?" }
        dl.stack {
            div {
                dt { "Client" }
                dd { @if request.is_published { "Published by " strong { (request.client.host) } } @else { "It chose this name itself. Nobody has verified it." } }
            }
            div {
                dt { "Access goes to" }
                dd { strong { (request.response.destination()) } @if is_loopback(&request.response.redirect) { ", which is a program on this computer" } }
            }
            @if let Some(tenant) = tenant { div { dt { "Account" } dd { strong { (escaped(&tenant)) } } } }
            div { dt { "It acts as" } dd { (person(caller.user(), caller.identity().name.as_deref())) } }
        }
        form.stack method="post" action=(page.url("/consent")) {
            (page.hidden_fields())
            @for name in AuthorizationRequest::PARAMETERS { input type="hidden" name=(name) value=(page.field(name)); }
            @if offers_writes {
                fieldset.checks {
                    legend { "It may" }
                    label { input type="radio" name="access" value="read" checked; "Read what you can see" }
                    label { input type="radio" name="access" value="write"; "Read, and make changes as you" }
                }
                p.quiet { "A change that needs approval still waits for it." }
            } @else {
                p { "It may read what you can see. It cannot change anything." }
            }
            p.quiet { "Allow this only if you started it yourself. It lasts " (days) " days, or until you revoke it." }
            div.decide.pair {
                button name="decision" value="deny" { "Deny" }
                button.primary name="decision" value="allow" { "Allow" }
            }
        }
    });
    response.extensions_mut().insert(FormLeavesSite);
    Ok(response)
}

pub(super) async fn decide(page: Page) -> HttpResult {
    let settings = oauth::settings(&page.state)?;
    let request = page.authorization_request()?;
    if page.recently_vouched().await?.is_none() {
        return page.start_authorization();
    }
    let request = request.verify(&settings).await?;
    let url = match page.field("decision") {
        "allow" => {
            request
                .allow(Connections(page.engine()), page.caller()?, page.field("access") == "write", &settings)
                .await?
        }
        _ => request.deny(),
    };
    Ok(Redirect::to(url.as_str()).into_response())
}

pub(super) async fn list(page: Page) -> HttpResult {
    let connections = Connections(page.engine()).of(page.caller()?).await?;
    Ok(page.render("Connections", html! {
        div.heading { h1 { "Connections" } p { "The MCP clients that act as you." } }
        @if connections.is_empty() {
            (empty_state("Nothing is connected", &format!("Give your MCP client the address {}.", page.state.mcp_url(&page.headers))))
        }
        @for connection in connections.iter().rev() {
            article.card {
                div.split {
                    div {
                        h2 { bdi { (escaped(&connection.client.name)) } " " span.badge { @if connection.caller.is_read_only { "Reads" } @else { "Reads and changes" } } }
                        p.quiet { (printable(&connection.client.host)) " · since " (page.time(connection.created_at)) " · until " (page.time(connection.expires_at)) }
                    }
                    form method="post" action=(page.url("/connections")) {
                        (page.hidden_fields())
                        button.danger name="id" value=(connection.id()) { "Revoke" }
                    }
                }
            }
        }
    }))
}

pub(super) async fn revoke(page: Page) -> HttpResult {
    Connections(page.engine()).revoke_own(page.caller()?, Some(page.field("id"))).await?;
    Ok(page.redirect("/connections"))
}
