//! The gateway's URLs: `/TOKEN[/~session=NAME][/~run=ID]/the/provider's/path`.

use std::borrow::Cow;

use forge_wire::Route;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const SESSION: &str = "/~session=";
const RUN: &str = "/~run=";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A request's path and query, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub token: &'a str,
    pub session: Option<String>,
    pub run: Option<String>,
    /// Empty, or starting with `/` or `?`.
    rest: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(path_and_query: &'a str) -> Self {
        let (token, mut rest) = segment(path_and_query.trim_start_matches('/'));
        let mut take = |label| {
            let (value, after) = segment(rest.strip_prefix(label)?);
            rest = after;
            Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
        };
        let (session, run) = (take(SESSION), take(RUN));
        // A base URL saved with a trailing slash doubles it.
        let rest = if rest.starts_with("//") { &rest[1..] } else { rest };
        Self { token, session, run, rest }
    }

    /// The base URL that [`Self::parse`] takes apart.
    pub fn base_url(port: u16, token: &str, session: Option<&str>, run: Option<&str>) -> String {
        let mut url = format!("http://127.0.0.1:{port}/{token}");
        for (label, value) in [(SESSION, session), (RUN, run)] {
            if let Some(value) = value {
                url.push_str(label);
                url.extend(utf8_percent_encode(value, ESCAPED));
            }
        }
        url
    }

    /// The path and query to ask the upstream for.
    pub fn upstream_path(&self) -> Cow<'a, str> {
        if self.rest.starts_with('/') { self.rest.into() } else { format!("/{}", self.rest).into() }
    }

    pub fn path(&self) -> &'a str {
        self.rest.split('?').next().unwrap_or_default().trim_end_matches('/')
    }

    /// `None` unless a model is called and billed.
    pub fn route(&self, method: &Method) -> Option<Route<'a>> {
        Route::of(self.path()).filter(|_| method == Method::POST)
    }
}

fn segment(text: &str) -> (&str, &str) {
    text.split_at(text.find(['/', '?']).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use forge_wire::Format;

    use super::*;

    #[test]
    fn any_session_name_survives_the_url() {
        let name = "../a b/?ü#%2F";
        let url = Address::base_url(1, "t", Some(name), Some("r-1")) + "//v1/messages?beta=true";
        let address = Address::parse(url.strip_prefix("http://127.0.0.1:1").unwrap());
        let (session, run) = (Some(name.into()), Some("r-1".into()));
        assert_eq!(address, Address { token: "t", session, run, rest: "/v1/messages?beta=true" });
    }

    #[test]
    fn only_posts_to_model_endpoints_are_calls() {
        let format = |method, path| Address::parse(path).route(&method).map(|route| route.format);
        assert_eq!(format(Method::POST, "/t/v1/messages?beta=true"), Some(Format::Anthropic));
        assert_eq!(format(Method::POST, "/t/openai/deployments/x/chat/completions"), Some(Format::Chat));
        assert_eq!(format(Method::POST, "/t/responses"), Some(Format::Responses));
        assert_eq!(format(Method::GET, "/t/v1/responses"), None);
        assert_eq!(format(Method::POST, "/t/v1/messages/count_tokens"), None);
        assert_eq!(format(Method::POST, "/t/v1/threads/1/messages"), None);
    }
}
