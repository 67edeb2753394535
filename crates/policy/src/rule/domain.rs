//! The pattern in `WebFetch(domain:...)`.

/// A host, or with `*.` every host below one, and perhaps a port.
#[derive(Clone, Debug)]
pub struct DomainPattern {
    host: String,
    port: Option<u16>,
}

/// `Example.com.` and `example.com` are one host.
fn canonical(host: &str) -> String {
    host.trim_end_matches('.').to_ascii_lowercase()
}

impl DomainPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let usage = || {
            "write `WebFetch(domain:example.com)`, with a host in ASCII and no scheme or path."
                .to_owned()
        };
        let text = text.strip_prefix("domain:").ok_or_else(usage)?.trim();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| usage())?)),
            None => (text, None),
        };
        let name = host.strip_prefix("*.").unwrap_or(host);
        let is_name = !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let host = match host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
        {
            Some(address) => format!(
                "[{}]",
                address.parse::<std::net::Ipv6Addr>().map_err(|_| usage())?
            ),
            None if is_name || host == "*" => canonical(host),
            None => return Err(usage()),
        };
        Ok(DomainPattern { host, port })
    }

    pub fn covers(&self, host: &str, port: u16) -> bool {
        let host = canonical(host);
        self.port.is_none_or(|named| named == port)
            && self
                .host
                .strip_prefix('*')
                .map_or(host == self.host, |suffix| host.ends_with(suffix))
    }

    /// Whether the pattern is consent to a private address. Whoever owns a public name can point it at one, so a name
    /// counts only with its port, which rules saved for public hosts never have.
    pub fn names_private(&self, host: &str, port: u16) -> bool {
        let is_fixed = self.host == "localhost"
            || self.host.starts_with('[')
            || self.host.parse::<std::net::Ipv4Addr>().is_ok();
        self.covers(host, port) && !self.host.starts_with('*') && (is_fixed || self.port.is_some())
    }
}
