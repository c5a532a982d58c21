//! Which addresses may be connected to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// The kinds of address that the operator has allowed in addition to public ones.
#[derive(Debug, Clone, Copy, Default)]
pub struct NetworkPolicy {
    pub private: bool,
    pub link_local: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BlockedAddress {
    #[error("its address is a private or loopback one, which needs `allow_private = true`")]
    Private,
    #[error(
        "its address is a link-local one or a cloud's metadata service, which needs `allow_link_local = true`"
    )]
    LinkLocal,
    #[error("its address is not that of one host")]
    NoHost,
}

impl NetworkPolicy {
    /// A [client](Self::client) checks each host name as it resolves it. An IP address skips that, and needs this.
    pub fn check_url(self, url: &Url) -> Result<(), BlockedAddress> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.check(address.into()),
            Some(Host::Ipv6(address)) => self.check(address.into()),
            _ => Ok(()),
        }
    }

    pub fn check(self, address: IpAddr) -> Result<(), BlockedAddress> {
        let class = match address {
            IpAddr::V4(address) => class_of_v4(address),
            IpAddr::V6(address) => class_of_v6(address),
        };
        match class {
            Some(BlockedAddress::Private) if self.private => Ok(()),
            Some(BlockedAddress::LinkLocal) if self.link_local => Ok(()),
            class => class.map_or(Ok(()), Err),
        }
    }
}

/// `None` for a public address.
fn class_of_v4(address: Ipv4Addr) -> Option<BlockedAddress> {
    match address.octets() {
        // The last three are the metadata services of Alibaba, Azure and Oracle.
        [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => {
            Some(BlockedAddress::LinkLocal)
        }
        [0 | 224..=255, ..] => Some(BlockedAddress::NoHost),
        [10 | 127, ..]
        | [100, 64..=127, ..]
        | [172, 16..=31, ..]
        | [192, 168, ..]
        | [192, 0, 0, _]
        | [198, 18 | 19, ..] => Some(BlockedAddress::Private),
        _ => address.is_documentation().then_some(BlockedAddress::Private),
    }
}

fn class_of_v6(address: Ipv6Addr) -> Option<BlockedAddress> {
    let v4 = |high: u16, low: u16| class_of_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        _ if address.is_loopback() => Some(BlockedAddress::Private),
        // Forms that embed an IPv4 address: mapped, compatible, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => v4(high, low),
        // The last two are the metadata services of Amazon and Google.
        [0xfe80..=0xfebf, ..] | [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => {
            Some(BlockedAddress::LinkLocal)
        }
        [0xff00..=0xffff, ..] => Some(BlockedAddress::NoHost),
        [0x2001, 0 | 0xdb8, ..] => Some(BlockedAddress::Private),
        [0x2000..=0x3fff, ..] => None,
        _ => Some(BlockedAddress::Private),
    }
}
