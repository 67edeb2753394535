//! Tells public addresses from the rest.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use reqwest::Url;

/// Whether `address` is anything but a public host.
pub fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => match address.octets() {
            // This network, carrier-grade NAT (and so Tailscale), protocol assignments, benchmarking, multicast and up.
            [0, ..]
            | [100, 64..=127, ..]
            | [192, 0, 0, _]
            | [198, 18 | 19, ..]
            | [224..=255, ..] => true,
            _ => address.is_loopback() || address.is_private() || address.is_link_local(),
        },
        IpAddr::V6(address) => {
            let embedded = |high: u16, low: u16| {
                is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            };
            match address.segments() {
                // NAT64 and 6to4 lead to an IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    embedded(high, low)
                }
                // Teredo.
                [0x2001, 0, ..] => true,
                [first, ..] => !(0x2000..0x4000).contains(&first),
            }
        }
    }
}

/// The addresses of a URL's host, where they are known without asking DNS.
pub fn fixed(url: &Url) -> Option<Vec<IpAddr>> {
    let host = url.host_str()?.trim_end_matches('.');
    if host == "localhost" || host.ends_with(".localhost") {
        return Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    Some(vec![host.trim_matches(['[', ']']).parse().ok()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_private_host(host: &str) -> bool {
        fixed(&format!("http://{host}/").parse().unwrap())
            .unwrap()
            .into_iter()
            .any(is_private)
    }

    #[test]
    fn addresses_that_are_not_public_are_private_in_any_spelling() {
        let hosts = "localhost LOCALHOST. app.localhost 127.0.0.1 127.1 2130706433 0x7f.1 0.0.0.0 10.1.2.3 172.31.0.1 \
            192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 [::] [::1] [fe80::1] [fd12::1] \
            [ff02::1] [::ffff:10.0.0.1] [::ffff:8.8.8.8] [::10.0.0.1] [64:ff9b::10.0.0.1] [2002:a00:1::] [2001::1]";
        assert_eq!(hosts.split(' ').find(|host| !is_private_host(host)), None);
    }

    #[test]
    fn their_public_neighbours_are_not() {
        let hosts = "11.0.0.1 172.32.0.1 100.128.0.1 192.169.0.1 223.1.1.1 [2606:4700::1] [64:ff9b::11.0.0.1]";
        assert_eq!(hosts.split(' ').find(|host| is_private_host(host)), None);
        assert_eq!(fixed(&"http://localhost.example/".parse().unwrap()), None);
    }
}
