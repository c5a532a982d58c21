//! Checks `server.json` against the MCP registry's schema of 2025-12-11.

use ambit_core::text::quoted;
use url::{Host, Url};

use super::{node::Node, package::Package};

const REGISTRIES: [&str; 6] = ["npm", "pypi", "nuget", "oci", "mcpb", "cargo"];
/// Registries whose package identifiers include the version.
const UNVERSIONED: [&str; 2] = ["oci", "mcpb"];
const REMOTE_TRANSPORTS: [&str; 2] = ["streamable-http", "sse"];

pub(super) fn check(server: &Node<'_>, package: Option<&Package>) {
    check_name(&server.get("name"), package);
    server.get("description").text_within(100);
    server.optional("title").map(|title| title.text_within(100));
    ["$schema", "websiteUrl"]
        .into_iter()
        .filter_map(|name| server.optional(name))
        .for_each(|link| _ = web_url(&link));
    if let Some(repository) = server.optional("repository").and_then(Node::object) {
        web_url(&repository.get("url"));
        repository.get("source").text();
    }
    server.optional("_meta").map(Node::object);
    server.get("icons").objects().for_each(|icon| _ = web_url(&icon.get("src")));
    let version = server.get("version").version();
    if let Some((own, packaged)) = version.zip(package.and_then(|package| package.version.as_deref()))
        && own != packaged
    {
        server.get("version").report(format!(
            "it is {}, and the package's version is {}",
            quoted(own),
            quoted(packaged)
        ));
    }
    let declared: Vec<_> = server.get("packages").objects().collect();
    declared.iter().for_each(|declared| check_declared(declared, version));
    package.inspect(|package| check_publishing(server, &declared, package));
    server.get("remotes").objects().for_each(|remote| check_remote(&remote));
}

fn check_name(node: &Node<'_>, package: Option<&Package>) {
    let Some(name) = node.text_within(200) else { return };
    let is_made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    if !name
        .split_once('/')
        .is_some_and(|(namespace, name)| is_made_of(namespace, ".-") && is_made_of(name, "._-"))
    {
        node.report("it must be `namespace/name`, as in `io.github.owner/server`");
    }
    if let Some(other) =
        package.and_then(|package| package.server_name.as_deref()).filter(|other| *other != name)
    {
        node.report(format!("the package's `mcpName` is {}", quoted(other)));
    }
}

fn check_declared(declared: &Node<'_>, server_version: Option<&str>) {
    let registry = declared.get("registryType").one_of(&REGISTRIES);
    declared.get("identifier").text();
    let version = declared.get("version");
    if !(version.value.is_null() && registry.is_none_or(|registry| UNVERSIONED.contains(&registry)))
        && let Some((own, server)) = version.version().zip(server_version)
        && own != server
    {
        version.report(format!("it is {}, and the server's version is {}", quoted(own), quoted(server)));
    }
    let hash = declared.get("fileSha256");
    if registry == Some("mcpb") || !hash.value.is_null() {
        let is_hash = |text: &str| {
            text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        hash.require(hash.value.as_str().is_some_and(is_hash), "64 hex digits, in lower case");
    }
    declared.optional("registryBaseUrl").map(|url| web_url(&url));
    declared.optional("runtimeHint").map(|hint| hint.text());
    check_variables(&declared.get("environmentVariables"));
    for argument in
        ["packageArguments", "runtimeArguments"].into_iter().flat_map(|list| declared.get(list).objects())
    {
        match argument.get("type").one_of(&["positional", "named"]) {
            Some("named") => _ = argument.get("name").text(),
            Some(_) if argument.optional("value").is_none() => _ = argument.get("valueHint").text(),
            _ => {}
        }
        check_input(&argument);
    }
    let Some(transport) = declared.get("transport").object() else { return };
    if transport.get("type").one_of(&["stdio", "streamable-http", "sse"]).is_some_and(|kind| kind != "stdio")
    {
        let url = transport.get("url");
        // It may hold variables, and so need not parse.
        let is_web =
            url.value.as_str().is_some_and(|url| url.starts_with("http://") || url.starts_with("https://"));
        url.require(is_web, "an http or https URL");
        check_variables(&transport.get("headers"));
    }
}

fn check_variables(list: &Node<'_>) {
    for variable in list.objects() {
        variable.get("name").text();
        check_input(&variable);
    }
}

/// Checks an argument, variable or header that a user fills in.
fn check_input(input: &Node<'_>) {
    for flag in ["isRequired", "isSecret", "isRepeated"].into_iter().filter_map(|name| input.optional(name)) {
        flag.require(flag.value.is_boolean(), "true or false");
    }
    for text in ["description", "default", "value"].into_iter().filter_map(|name| input.optional(name)) {
        text.require(text.value.is_string(), "text");
    }
    input.optional("format").map(|format| format.one_of(&["string", "number", "boolean", "filepath"]));
    input.get("choices").items().iter().for_each(|choice| _ = choice.text());
}

fn check_publishing(server: &Node<'_>, declared: &[Node<'_>], package: &Package) {
    let own: Vec<_> =
        declared.iter().filter(|declared| declared.value["registryType"] == package.registry).collect();
    if own.is_empty() && !package.is_private {
        let registry = quoted(package.registry);
        server.get("packages").report(format!("the package can be published, and no {registry} package is declared; declare it, or make it private"));
    }
    for declared in own {
        if package.is_private {
            declared.report("this package is declared, and its manifest makes it private");
        }
        if let Some((declared_name, name)) =
            declared.value["identifier"].as_str().zip(package.name.as_deref())
            && declared_name != name
        {
            declared.get("identifier").report(format!(
                "it is {}, and the package is named {}",
                quoted(declared_name),
                quoted(name)
            ));
        }
    }
}

fn check_remote(remote: &Node<'_>) {
    remote.get("type").one_of(&REMOTE_TRANSPORTS);
    check_variables(&remote.get("headers"));
    let node = remote.get("url");
    let Some(mut text) = node.text().map(String::from) else { return };
    for variable in remote.value["variables"].as_object().into_iter().flat_map(|variables| variables.keys()) {
        // A digit fits a host, a port and a path alike.
        text = text.replace(&format!("{{{variable}}}"), "1");
    }
    let is_local = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => {
            address.is_loopback()
                || address.is_private()
                || address.is_unspecified()
                || address.is_link_local()
        }
        Some(Host::Ipv6(address)) => {
            address.is_loopback()
                || address.is_unspecified()
                || address.is_unique_local()
                || address.is_unicast_link_local()
        }
        None => true,
    };
    match Url::parse(&text) {
        _ if text.contains(['{', '}']) => node.report("it uses a variable that `variables` does not declare"),
        Ok(url) if url.scheme() != "https" => node.report("a remote must use https"),
        Ok(url) if is_local(&url) => {
            node.report("a remote must be reachable by others, and this address is local")
        }
        Ok(url) if url.password().is_some() || !url.username().is_empty() => {
            node.report("a remote must hold no credential")
        }
        Ok(_) => {}
        Err(why) => node.report(format!("it is not a URL: {why}")),
    }
}

fn web_url(node: &Node<'_>) -> Option<Url> {
    let url = Url::parse(node.text()?).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    if url.is_none() {
        node.report("it must be an http or https URL");
    }
    url
}
