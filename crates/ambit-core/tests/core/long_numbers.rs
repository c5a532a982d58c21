use ambit_core::long_numbers::{parse_arguments, quote, to_exact_json, unmark};
use serde_json::json;

const LONG: [&str; 4] = ["18446744073709551616", "-0.12345678901234567890123", "1e999", "1.5e-999"];

#[test]
fn only_a_number_that_a_double_would_round_is_quoted() {
    for number in LONG {
        assert_eq!(*quote(format!("[{number}]").as_bytes()), *format!("[\"{number}\"]").as_bytes());
    }
    let kept = br#"[18446744073709551615, 0.1, 1.5e300, 2.500000000000000000, "\" 18446744073709551616"]"#;
    assert_eq!(*quote(kept), *kept);
}

#[test]
fn arguments_keep_every_digit_or_are_refused() {
    for number in LONG {
        let typed = format!(r#"{{"a":[{number},1]}}"#);
        let mut arguments = parse_arguments(&typed).unwrap();
        assert_eq!(to_exact_json(&arguments), typed);
        assert!(unmark(&mut arguments).unwrap_err().message().contains(number));
    }
    let mut printed_in_full = parse_arguments("0.10000000000000001").unwrap();
    unmark(&mut printed_in_full).unwrap();
    assert_eq!(printed_in_full, json!(0.1));
}

#[test]
fn a_caller_who_writes_the_mark_gets_no_other_json_through_it() {
    let forged = json!({ "$ambit.number": "1,\"admin\":true" });
    assert_eq!(to_exact_json(&forged), forged.to_string());
}
