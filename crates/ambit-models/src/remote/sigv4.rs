//! AWS's Signature Version 4, for a POST.

use ambit_core::percent_encoded;
use aws_lc_rs::{
    digest::{SHA256, digest},
    hmac::{self, HMAC_SHA256},
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use url::{Position, Url};

use crate::credentials::AwsSpec;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// The headers that sign this request.
pub(super) fn headers(aws: &AwsSpec, service: &str, url: &Url, body: &str) -> Vec<(&'static str, String)> {
    let now = Timestamp::now();
    let [date, time] = ["%Y%m%d", "%Y%m%dT%H%M%SZ"].map(|format| now.strftime(format).to_string());
    // The signed headers must be sorted by name.
    let mut signed = vec![
        ("host", url[Position::BeforeHost..Position::AfterPort].to_owned()),
        ("x-amz-date", time.clone()),
    ];
    let session = aws
        .session_token
        .as_ref()
        .map(|token| token.expose_secret().trim())
        .filter(|token| !token.is_empty());
    signed.extend(session.map(|token| ("x-amz-security-token", token.to_owned())));
    let names = Vec::from_iter(signed.iter().map(|(name, _)| *name)).join(";");
    let lines = String::from_iter(signed.iter().map(|(name, value)| format!("{name}:{value}\n")));

    // The path is encoded a second time, and the query sorted.
    let path = Vec::from_iter(url.path().split('/').map(percent_encoded)).join("/");
    let mut query = Vec::from_iter(
        url.query_pairs().map(|(name, value)| [&name, &value].map(|part| percent_encoded(part))),
    );
    query.sort();
    let query = Vec::from_iter(query.iter().map(|pair| pair.join("="))).join("&");
    let request = format!("POST\n{path}\n{query}\n{lines}\n{names}\n{}", hashed(body));

    let scope = [&date, &aws.region, service, "aws4_request"];
    let subject = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), hashed(&request));
    let secret = format!("AWS4{}", aws.secret_access_key.expose_secret().trim()).into_bytes();
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signature = hex::encode(sign(scope.into_iter().fold(secret, sign), &subject));
    let credential = format!("{}/{}", aws.access_key_id.trim(), scope.join("/"));
    signed.push((
        "authorization",
        format!("{ALGORITHM} Credential={credential}, SignedHeaders={names}, Signature={signature}"),
    ));
    signed
}

fn hashed(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
