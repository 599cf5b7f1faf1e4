//! A provider's base URL.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use reqwest::Url;
use serde::{Deserialize, Serialize};

/// A client's own base URL may have to end as the upstream's does: Codex tells ChatGPT's backend by its path.
const SAID_ONCE: [&str; 3] = ["/v1", "/v1beta", "/backend-api/codex"];

/// A provider's base URL: `http` or `https`, with no credentials, query or trailing slash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Upstream(Url);

/// Text that cannot be an upstream. It does not repeat the text, which may hold a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadUpstream {
    #[error("the upstream is not an http or https URL; write it like https://api.anthropic.com")]
    NotHttp,
    #[error("the upstream URL holds a user name or password, which Forge would have to store; send it as a header")]
    Credentials,
    #[error("the upstream URL has a query or fragment; give only the base URL, and let the client add its query")]
    Query,
}

impl Upstream {
    /// The URL for a path that starts with `/` and may have a query, unless the path climbs out of the base.
    pub fn url_for(&self, path: &str) -> Option<Url> {
        let base = self.as_str();
        let repeats = |part: &&str| path.strip_prefix(part).is_some_and(|rest| rest.starts_with('/'));
        let base = SAID_ONCE.into_iter().filter(repeats).find_map(|part| base.strip_suffix(part)).unwrap_or(base);
        let url = Url::parse(&format!("{base}{path}")).ok()?;
        url.as_str().strip_prefix(base)?.starts_with('/').then_some(url)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// The path, if the host is this machine.
    pub fn path_on_loopback(&self) -> Option<&str> {
        is_loopback(self.0.host_str()?).then_some(self.0.path())
    }
}

/// Whether a URL's host names this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl FromStr for Upstream {
    type Err = BadUpstream;

    fn from_str(text: &str) -> Result<Self, BadUpstream> {
        let url = Url::parse(text.trim().trim_end_matches('/')).map_err(|_| BadUpstream::NotHttp)?;
        if !matches!(url.scheme(), "http" | "https") {
            Err(BadUpstream::NotHttp)
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(BadUpstream::Credentials)
        } else if url.query().is_some() || url.fragment().is_some() {
            Err(BadUpstream::Query)
        } else {
            Ok(Self(url))
        }
    }
}

impl TryFrom<String> for Upstream {
    type Error = BadUpstream;

    fn try_from(text: String) -> Result<Self, BadUpstream> {
        text.parse()
    }
}

impl From<Upstream> for String {
    fn from(upstream: Upstream) -> Self {
        upstream.as_str().to_owned()
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(base: &str, path: &str) -> Option<String> {
        base.parse::<Upstream>().unwrap().url_for(path).map(String::from)
    }

    #[test]
    fn paths_go_below_the_prefix_with_one_v1() {
        for base in ["http://localhost:1/api", " HTTP://LOCALHOST:1/api/ ", "http://localhost:1/api/v1/"] {
            assert_eq!(joined(base, "/v1/messages?beta=true").unwrap(), "http://localhost:1/api/v1/messages?beta=true");
        }
        assert_eq!(joined("http://localhost:1/v1", "/responses").unwrap(), "http://localhost:1/v1/responses");
        for path in ["/responses", "/backend-api/codex/responses"] {
            let joined = joined("http://localhost:1/backend-api/codex", path);
            assert_eq!(joined.unwrap(), "http://localhost:1/backend-api/codex/responses");
        }
    }

    #[test]
    fn a_path_cannot_leave_the_base() {
        assert_eq!(joined("http://localhost:1/api", "/../admin"), None);
        assert_eq!(joined("http://localhost:1/api", "/%2e%2e/api2"), None);
        assert_eq!(joined("http://localhost:1", "//localhost:2/x").unwrap(), "http://localhost:1//localhost:2/x");
    }

    #[test]
    fn urls_that_could_hold_a_key_are_refused() {
        assert_eq!("http://me:key@localhost".parse::<Upstream>(), Err(BadUpstream::Credentials));
        assert_eq!("http://localhost?key=1".parse::<Upstream>(), Err(BadUpstream::Query));
        assert_eq!("localhost:8080".parse::<Upstream>(), Err(BadUpstream::NotHttp));
    }
}
