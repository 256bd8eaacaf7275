//! A host as the user names it.

use std::str::FromStr;

/// `[CPUS/][USER@]HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// How many cpus to use there, if not all.
    pub cpus: Option<u32>,
    user: Option<String>,
    /// A name, an alias from ssh's configuration, or an address.
    pub host: String,
    port: Option<u16>,
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Destination, String> {
        let malformed =
            || "a host is written as [CPUS/][USER@]HOST[:PORT]; other settings go in ~/.ssh/config".to_string();
        let text = text.trim();
        let (cpus, rest) = text.split_once('/').map_or((None, text), |(cpus, rest)| (Some(cpus), rest));
        let (user, rest) = rest.rsplit_once('@').map_or((None, rest), |(user, rest)| (Some(user), rest));
        let (host, port) = match rest.rsplit_once(':') {
            // Any other colon is part of an IPv6 address.
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
            _ => (rest, None),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        // ssh hands both to the shell, if its configuration has a ProxyCommand.
        let is_plain = |name: &str| {
            let is_allowed = |letter: char| letter.is_alphanumeric() || "._-:@%+".contains(letter);
            !name.is_empty() && !name.starts_with('-') && name.chars().all(is_allowed)
        };
        if !is_plain(host) || !user.is_none_or(is_plain) {
            return Err(malformed());
        }
        Ok(Destination {
            cpus: cpus.map(|cpus| cpus.parse().ok().filter(|cpus| *cpus > 0).ok_or_else(malformed)).transpose()?,
            user: user.map(String::from),
            host: host.into(),
            port: port.map(|port| port.parse().map_err(|_| malformed())).transpose()?,
        })
    }
}

impl Destination {
    /// As it was given, without its cpus.
    pub fn name(&self) -> String {
        let user = self.user.as_ref().map_or(String::new(), |user| format!("{user}@"));
        match self.port {
            Some(port) if self.host.contains(':') => format!("{user}[{}]:{port}", self.host),
            Some(port) => format!("{user}{}:{port}", self.host),
            None => format!("{user}{}", self.host),
        }
    }

    /// The last of ssh's arguments before the command.
    pub(super) fn arguments(&self) -> Vec<String> {
        let user = self.user.iter().flat_map(|user| ["-l".into(), user.clone()]);
        let port = self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]);
        user.chain(port).chain([self.host.clone()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_part_goes_to_its_option() {
        let arguments = |text: &str| text.parse::<Destination>().map(|found| found.arguments().join(" ")).ok();
        assert_eq!(arguments(" 4/me@lab@node3:2222").unwrap(), "-l me@lab -p 2222 node3");
        assert_eq!(arguments("[::1]:22").unwrap(), "-p 22 ::1");
        assert_eq!(arguments("fe80::1%eth0").unwrap(), "fe80::1%eth0");
        for bad in ["", ":", "-oProxyCommand=x", "a b", "a:port", "0/a", "@a", "a;b", "/usr/bin/ssh a"] {
            assert_eq!(arguments(bad), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_name_stands_for_its_destination(text in r"([a-c]{1,2}@)?([a-c.]{1,3}|\[::[1-9]\]|::[1-9])(:[1-9]{1,4})?") {
            let destination: Destination = text.parse().unwrap();
            prop_assert_eq!(destination.name().parse(), Ok(destination));
        }
    }
}
