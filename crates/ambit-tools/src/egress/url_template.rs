//! A source's URL: a fixed origin, and a path that calls fill in.

use ambit_core::{CallerText, Error, Identity, text::quoted};
use url::{Position, Url};

use super::NetworkPolicy;

#[derive(Debug, Clone)]
pub(crate) struct UrlTemplate {
    origin: Url,
    /// May contain placeholders.
    pub(crate) path: String,
    query: Option<CallerText>,
}

impl UrlTemplate {
    /// Errors never repeat the URL, because it may contain a secret.
    pub(crate) fn parse(url: &CallerText, network: NetworkPolicy) -> Result<Self, String> {
        let (text, query) = url.as_written().trim().split_once('?').unwrap_or((url.as_written().trim(), ""));
        let (origin, path) =
            text.split_at(text.match_indices('/').nth(2).map_or(text.len(), |(start, _)| start));
        if origin.contains('{') {
            return Err("the host is the same for every caller; a placeholder belongs in the path".into());
        }
        let is_http = |origin: &Url| ["http", "https"].contains(&origin.scheme());
        let origin = Url::parse(origin)
            .ok()
            .filter(is_http)
            .ok_or("write a URL that starts with `https://` or `http://`")?;
        if !origin.username().is_empty() || origin.password().is_some() {
            return Err("give credentials in `headers`, and not in the URL".into());
        }
        network.check_url(&origin).map_err(|why| why.to_string())?;
        if text.contains('#') || placeholders(path).any(|name| !name.starts_with("caller.")) {
            return Err("it can hold no `#`, and no placeholder but the caller's".into());
        }
        let query = Some(query)
            .filter(|query| !query.is_empty())
            .map(|query| query.to_owned().try_into())
            .transpose()?;
        Ok(Self { origin, path: path.into(), query })
    }

    pub(crate) fn authority(&self) -> &str {
        &self.origin[Position::BeforeHost..Position::AfterPort]
    }

    /// `encoded` gives the value of each placeholder that is not the caller's.
    pub(crate) fn url(
        &self,
        path: &str,
        caller: &Identity,
        encoded: impl Fn(&str) -> Result<String, Error>,
    ) -> Result<Url, Error> {
        let segment = |template: &str| {
            let mut segment = template.to_owned();
            for name in placeholders(template) {
                let slot = format!("{{{name}}}");
                let callers = CallerText::try_from(slot.clone()).ok().filter(CallerText::is_placeholder);
                segment = segment.replace(
                    &slot,
                    &callers.map_or_else(|| encoded(name), |text| Ok(text.fill_encoded(caller)))?,
                );
            }
            // Servers treat these segments as path traversal, even when they are percent-encoded.
            if segment != template && ["", ".", ".."].contains(&segment.replace("%2E", ".").as_str()) {
                return Err(Error::invalid_arguments(format!(
                    "{} must not be empty, `.` or `..`.",
                    quoted(template)
                )));
            }
            Ok(segment)
        };
        let mut url = self.origin.clone();
        url.set_path(&path.split('/').map(segment).collect::<Result<Vec<_>, _>>()?.join("/"));
        url.set_query(self.query.as_ref().map(|query| query.fill_encoded(caller)).as_deref());
        Ok(url)
    }
}

/// The names in braces.
pub(crate) fn placeholders(path: &str) -> impl Iterator<Item = &str> {
    path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}
