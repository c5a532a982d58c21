//! Reads the `enum` declarations of a Rails model, without running it.

use regex::regex;

use super::source::{DeclaredEnum, Pairs};

/// `path` has the parts of the file's path below `models`, as in `["channel", "email"]`.
pub(super) fn enums(source: &str, path: &[String]) -> Vec<DeclaredEnum> {
    let source = regex!(r"(?m)(^|\s)#.*$").replace_all(source, "");
    let explicit =
        regex!(r#"self\.table_name\s*=\s*[:'"]+([\w.]+)"#).captures(&source).map(|name| name[1].to_owned());
    let tables =
        explicit.map_or_else(|| (0..path.len()).map(|start| path[start..].concat()).collect(), |it| vec![it]);
    let declarations = regex!(r"(?m)^\s*enum[\s(]+(?::(\w+)\s*(?:,|=>)|(\w+):)\s*");
    let declared = declarations.captures_iter(&source).filter_map(|found| {
        let column = found.get(1).or(found.get(2))?.as_str().to_owned();
        let pairs = values(&source[found.get(0)?.end()..], &source)?;
        Some(DeclaredEnum { tables: tables.clone(), column, pairs })
    });
    declared.collect()
}

/// Reads the hash, list or constant that `text` starts with.
fn values(text: &str, source: &str) -> Option<Pairs> {
    let text = match regex!(r"^[A-Z][A-Z0-9_]*\b(?:\.freeze)?").find(text) {
        Some(constant) if text[constant.end()..].starts_with(['.', ':']) => return None,
        Some(constant) => {
            let name = constant.as_str().trim_end_matches(".freeze");
            let assigned = regex!(r"(?m)^\s*([A-Z][A-Z0-9_]*)\s*=\s*")
                .captures_iter(source)
                .find(|it| &it[1] == name)?;
            &source[assigned.get(0)?.end()..]
        }
        None => text,
    };
    if let Some(list) = regex!(r"^(?:%[iw])?[\[(]([^\])]*)[\])](\.(?:freeze|\w+))?").captures(text) {
        // A list that is transformed, as by `index_by`, no longer maps positions.
        list.get(2).is_none_or(|method| method.as_str() == ".freeze").then_some(())?;
        let names = regex!(r"\w[\w-]*").find_iter(&list[1]);
        return Some(
            names.enumerate().map(|(code, name)| (code.to_string(), name.as_str().into())).collect(),
        );
    }
    // Without braces, a hash goes on while its lines end in a comma.
    let hash = regex!(r"^(?:\{([^}]*)\}|((?:.*,\s*\n)*.*))").captures(text)?;
    let entries = regex!(r#"['"]?(\w[\w -]*)['"]?\s*(?::|=>)\s*(?:(-?\d+)|['"]([^'"]*)['"])"#);
    let entries = entries.captures_iter(hash.get(1).or(hash.get(2))?.as_str());
    let is_an_option = |name: &str| hash.get(2).is_some() && ["default", "prefix", "suffix"].contains(&name);
    let entries = entries.filter(|entry| !is_an_option(entry[1].trim_start_matches('_')));
    entries
        .map(|entry| Some((entry.get(2).or(entry.get(3))?.as_str().into(), entry[1].trim().into())))
        .collect()
}
