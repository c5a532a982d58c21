use ambit_tools::NetworkPolicy;

/// Nothing is connected to.
#[test]
fn each_class_of_address_needs_its_own_setting() {
    let classes = [
        ([true, true, true], "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808"),
        (
            [false, true, false],
            "127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1",
        ),
        (
            [false, true, false],
            "::1 fc00::1 fd12::1 fec0::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:c0a8:101::",
        ),
        (
            [false, false, true],
            "169.254.169.254 100.100.100.200 168.63.129.16 fe80::1 fd00:ec2::254 ::ffff:169.254.0.1 2002:a9fe:1::",
        ),
        ([false, false, false], "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ff02::1 ::ffff:0.0.0.0"),
    ];
    let settings = [(false, false), (true, false), (false, true)]
        .map(|(private, link_local)| NetworkPolicy { private, link_local });
    for (expected, addresses) in classes {
        for address in addresses.split(' ') {
            assert_eq!(
                settings.map(|reach| reach.check(address.parse().unwrap()).is_ok()),
                expected,
                "{address}"
            );
        }
    }
}
