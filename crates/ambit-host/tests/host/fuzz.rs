use std::fs;

use ambit_core::{Identity, Issuer};
use ambit_host::{Config, Extras, Purpose};
use ambit_test_support::mutate;
use serde_json::{Value, json};

const API: &str = "
    [http.shop]
    url = 'https://shop.example/v1'
    openapi = 'api.json'
    pick = ['*']
    bind.tenant_id = '{caller.tenant}'
    [[rules]]
    effect = 'allow'";

/// Requests are only explained, and nothing is sent.
#[tokio::test]
async fn a_damaged_openapi_document_is_refused_or_gives_requests_to_the_declared_origin() {
    let sample: Value =
        serde_saphyr::from_str(include_str!("../../../ambit-cli/tests/cli/sources/openapi.yaml")).unwrap();
    let caller = Issuer::Local.issue(Identity::new("u".parse().unwrap()).with_tenant("1".parse().ok()));
    let (folder, mut explained) = (tempfile::tempdir().unwrap(), 0);
    let config = Config::parse(API, &folder.path().join("ambit.toml")).unwrap();
    for mut rng in mutate::rounds(100) {
        let mutant = mutate::json(&sample, &mut rng);
        fs::write(folder.path().join("api.json"), mutant.to_string()).unwrap();
        let Ok(lock) = config.present_lock().await else { continue };
        config.save_lock(&lock).unwrap();
        let Ok(assembly) = config.assemble(Purpose::Local, &Extras::default()).await else { continue };
        let arguments = json!({ "simple": [1], "label": [1], "matrix": [1] });
        let shown = ambit_engine::authorize(
            &assembly.snapshot,
            &caller,
            "shop_show_styles",
            arguments,
            Default::default(),
        )
        .ok()
        .map(|call| json!(call.plan().action.explain()).to_string());
        if let Some((_, rest)) = shown.unwrap_or_default().split_once("://") {
            assert!(rest.starts_with("shop.example/v1/"), "{rest}: {mutant}");
            explained += 1;
        }
    }
    assert!(explained > 20, "{explained}");
}

#[tokio::test]
async fn a_damaged_configuration_is_assembled_or_has_its_mistakes_named() {
    let sample = "store.url = 'memory:'
        secrets = ['$${not} ${PATH}']
        [[rules]]
        effect = 'allow'
        when = \"args.path.startsWith('a') && caller.user != ''\"
        [models.m]
        provider = 'script'
        script = [{ text = 'Total: {result/rows/0}' }]
        [agents.a]
        model = 'm'
        instructions = 'Help.'
        input_schema = { type = 'object', properties = { a = { pattern = '^a+$' } } }";
    let mut assembled = 0;
    for mut rng in mutate::rounds(300) {
        let text = mutate::text(sample, &mut rng);
        match async {
            Config::parse(&text, "a.toml".as_ref())?.assemble(Purpose::Running, &Extras::default()).await
        }
        .await
        {
            Ok(_) => assembled += 1,
            Err(error) => assert!(error.to_string().contains("a.toml:"), "{text}: {error}"),
        }
    }
    assert!(assembled > 10, "{assembled}");
}
