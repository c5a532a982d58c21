//! People whom a backend names, and reading what they get back.

use reqwest::blocking::RequestBuilder;
use serde_json::Value;

use super::{Project, journal_under_test};

pub(crate) const BACKEND: &str = "backend-0123456789abcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Copy)]
pub(crate) struct Person {
    pub(crate) tenant: &'static str,
    pub(crate) user: &'static str,
    pub(crate) roles: &'static str,
}

pub(crate) const OWNER: Person = Person { tenant: "1", user: "owner", roles: "writer" };
pub(crate) const COLLEAGUE: Person = Person { tenant: "1", user: "colleague", roles: "writer" };
pub(crate) const REVIEWER: Person = Person { tenant: "1", user: "reviewer", roles: "approver" };
pub(crate) const NEIGHBOUR: Person = Person { tenant: "2", user: "owner", roles: "writer,approver,operator" };

impl Person {
    pub(crate) fn signs(self, request: RequestBuilder) -> RequestBuilder {
        let named = [("ambit-tenant", self.tenant), ("ambit-user", self.user), ("ambit-roles", self.roles)];
        named
            .into_iter()
            .fold(request.bearer_auth(BACKEND), |request, (name, value)| request.header(name, value))
    }

    /// The status and the body.
    #[track_caller]
    pub(crate) fn sends(self, request: RequestBuilder) -> (u16, Value) {
        let response = self.signs(request).send().unwrap();
        (response.status().as_u16(), response.text().unwrap().parse().unwrap())
    }
}

impl Project {
    /// A write waits for `approver`.
    pub(crate) fn with_backend(approver: &str) -> Self {
        let project = Self::writable();
        project.edit("approvers = [\"approver\"]", &format!("approvers = ['{approver}']"));
        project.append(&format!("[[auth.keys]]\nkey = '{BACKEND}'\nuser = 'backend'\ndelegate = true\nroles = ['reader', 'writer', 'approver', 'operator']"));
        project.append("[[rules]]\neffect = 'deny'\nresources = ['products']");
        journal_under_test()
            .inspect(|(url, schema)| project.append(&format!("[store]\nurl = '{url}'\nschema = '{schema}'")));
        project
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value:#}"))
}

#[track_caller]
pub(crate) fn each(list: &Value, member: &str) -> Value {
    list.as_array().unwrap_or_else(|| panic!("{list:#}")).iter().map(|item| item[member].clone()).collect()
}

pub(crate) fn events(stream: &str) -> Vec<Value> {
    stream.lines().filter_map(|line| line.strip_prefix("data: ")).map(|data| data.parse().unwrap()).collect()
}
