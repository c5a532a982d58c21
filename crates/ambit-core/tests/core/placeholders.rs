use ambit_core::{CallerText, Identity};
use ambit_test_support::mutate;

#[test]
fn whatever_the_text_and_the_names_a_caller_adds_no_segment_and_is_filled_in_where_it_is_promised() {
    for mut rng in mutate::rounds(5000) {
        let written = mutate::text("docs/{caller.tenant}/{caller.user}.txt", &mut rng);
        let Ok(text) = CallerText::try_from(written.clone()) else { continue };
        let [tenant, user] = ["T", "U"].map(|name| mutate::text(name, &mut rng));
        let (Ok(tenant), Ok(user)) = (tenant.parse(), user.parse()) else { continue };
        let caller = Identity::new(user).with_tenant(Some(tenant));
        let filled = text.fill_encoded(&caller);
        assert_eq!(filled.matches('/').count(), written.matches('/').count(), "{written}: {filled}");
        let other = text.fill_encoded(&caller.with_tenant("other".parse().ok()));
        assert_eq!(filled != other, text.uses_tenant(), "{written}");
    }
}
