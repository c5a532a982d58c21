use crate::support::{Project, read_page, samples};

fn words<'a>(source: &'a str, constant: &str) -> impl Iterator<Item = &'a str> {
    let text = source.split(&format!("const {constant}: &str =")).nth(1).unwrap().split('"').nth(1).unwrap();
    text.split_whitespace().filter(|word| *word != "\\")
}

#[test]
fn the_manual_lists_every_secret_name_and_system_path() {
    let names = words(include_str!("../../../../ambit-tools/src/files/protected.rs"), "SECRET_NAMES");
    let paths =
        words(include_str!("../../../../ambit-tools/src/process/linux/file_access.rs"), "SYSTEM_PATHS");
    let manual = ["docs/reference/files.md", "docs/reference/programs.md"].map(read_page).concat();
    names.chain(paths).for_each(|word| assert!(manual.contains(&format!("`{word}`")), "{word}"));
}

#[test]
fn the_manuals_samples_load() {
    let pages = ["docs/reference/files.md", "docs/reference/programs.md", "docs/reference/http-apis.md"];
    let settings = samples(&pages.map(read_page).concat(), "toml").concat();
    let project = Project::of_sources(&settings.replace("BILLING_TOKEN", "TOKEN"));
    let account = "parameters: [{ name: id, in: path }, { name: accountId, in: query }]";
    let paths = format!(
        "/invoices: {{ {account}, get: {{ operationId: listInvoices }} }}, '/invoices/{{id}}': {{ {account}, get: {{}}, post: {{ operationId: refundInvoice }} }}"
    );
    project.put("billing.yaml", format!("openapi: 3.1.0\npaths: {{ {paths} }}"));
    assert_eq!(project.json("lock")["tools"], 3);
    for tool in ["docs_write", "billing_list_invoices", "billing_refund", "crm_add_note"] {
        project.offer(tool).unwrap();
    }
}
