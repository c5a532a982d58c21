//! Uses the console over plain HTTP.

use reqwest::{blocking::Response, header::HeaderMap};
use url::form_urlencoded::Serializer;

use super::{Assistant, Person, text};
use crate::support::client;

/// A visitor without scripts, who keeps their cookie and the token of the last form that they saw.
#[derive(Clone, Default)]
pub(super) struct Visitor {
    pub(super) cookie: String,
    pub(super) csrf: String,
}

#[derive(Debug)]
pub(super) struct Seen {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) html: String,
}

impl Visitor {
    fn see(&mut self, response: Response) -> Seen {
        let seen = Seen {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            html: response.text().unwrap(),
        };
        if let Some(cookie) = seen.headers.get("set-cookie") {
            self.cookie = cookie.to_str().unwrap().split(';').next().unwrap().into();
        }
        if let Some((_, rest)) = seen.html.split_once(r#"name="csrf" value=""#) {
            self.csrf = rest.split('"').next().unwrap().into();
        }
        seen
    }

    pub(super) fn open(&mut self, url: &str, path: &str) -> Seen {
        self.see(client().get(format!("{url}/console{path}")).header("cookie", &self.cookie).send().unwrap())
    }

    pub(super) fn submit(&mut self, url: &str, path: &str, fields: &[(&str, &str)]) -> Seen {
        let form =
            Serializer::new(String::new()).append_pair("csrf", &self.csrf).extend_pairs(fields).finish();
        self.see(
            client()
                .post(format!("{url}/console{path}"))
                .header("cookie", &self.cookie)
                .body(form)
                .send()
                .unwrap(),
        )
    }

    pub(super) fn sign_in(&mut self, url: &str, fields: &[(&str, &str)]) -> Seen {
        self.open(url, "/sign-in");
        self.submit(url, "/sign-in", fields)
    }

    pub(super) fn is_signed_in(&mut self, url: &str) -> bool {
        self.open(url, "/approvals").status == 200
    }
}

impl Assistant {
    pub(super) fn url(&self) -> &str {
        &self.server.url
    }

    pub(super) fn link(&self, person: Person) -> String {
        text(&person.sends(self.server.post("/console/links", "")).1["url"]).into()
    }

    pub(super) fn visitor(&self, person: Person) -> Visitor {
        let mut visitor = Visitor::default();
        visitor.sign_in(self.url(), &[("token", self.link(person).rsplit('=').next().unwrap())]);
        assert!(visitor.is_signed_in(self.url()));
        visitor
    }
}
