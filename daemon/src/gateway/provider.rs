//! Which provider a request is for when it is no model call. A wrong guess would hand one provider's key to the other.

use http::{HeaderMap, header};

use super::bindings::Binding;
use crate::upstream::Provider;

const ANTHROPIC_PATHS: [&str; 1] = ["/v1/messages"];
const OPENAI_PATHS: [&str; 5] =
    ["/v1/chat", "/v1/responses", "/v1/conversations", "/v1/embeddings", "/backend-api/codex"];
const OPENAI_CLIENTS: [&str; 3] = ["OpenAI/", "AsyncOpenAI/", "codex"];
const GEMINI_PATHS: [&str; 2] = ["/v1beta/models", "/v1internal"];

/// Goes by what only one provider's clients send. Failing that, it takes the only upstream that the user named, so
/// that no key reaches a default upstream on a guess.
pub fn of(binding: &Binding, path: &str, headers: &HeaderMap) -> Option<Provider> {
    let starts = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let has_header = |prefix| headers.keys().any(|name| name.as_str().starts_with(prefix));
    let client = headers.get(header::USER_AGENT).and_then(|client| client.to_str().ok()).unwrap_or_default();
    match (&binding.anthropic, &binding.openai) {
        _ if path.contains("/publishers/anthropic/") => Some(Provider::Anthropic),
        _ if starts(path, &ANTHROPIC_PATHS) || has_header("anthropic-") => Some(Provider::Anthropic),
        _ if starts(path, &OPENAI_PATHS) || has_header("openai-") || starts(client, &OPENAI_CLIENTS) => {
            Some(Provider::OpenAi)
        }
        _ if starts(path, &GEMINI_PATHS) || has_header("x-goog-api-key") => Some(Provider::Gemini),
        (None, None) if binding.gemini.is_some() => Some(Provider::Gemini),
        (Some(_), None) => Some(Provider::Anthropic),
        (None, Some(_)) => Some(Provider::OpenAi),
        _ if path.starts_with("/api/") || headers.contains_key("x-api-key") => Some(Provider::Anthropic),
        // Without its own headers, Anthropic's API takes no bearer token and lists no models.
        _ if headers.contains_key(header::AUTHORIZATION) || path.starts_with("/v1/models") => Some(Provider::OpenAi),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use http::{HeaderName, HeaderValue};

    use super::*;

    #[test]
    fn a_clients_own_signs_beat_the_only_named_upstream_which_beats_a_guess() {
        let named = || Some("http://localhost:1".parse().unwrap());
        let bindings = [(named(), None), (None, named()), (named(), named())].map(|(anthropic, openai)| Binding {
            anthropic,
            openai,
            ..Binding::default()
        });
        let is_anthropic = |path, name, value| {
            let headers = [(HeaderName::from_static(name), HeaderValue::from_static(value))].into_iter().collect();
            bindings.each_ref().map(|binding| of(binding, path, &headers) == Some(Provider::Anthropic))
        };
        assert_eq!(is_anthropic("/v1/models", "anthropic-version", "1"), [true; 3]);
        assert_eq!(is_anthropic("/v1/messages/count_tokens", "accept", "*/*"), [true; 3]);
        assert_eq!(is_anthropic("/v1/models", "user-agent", "OpenAI/Python 3"), [false; 3]);
        assert_eq!(is_anthropic("/v1/models", "x-api-key", "k"), [true, false, true]);
        assert_eq!(is_anthropic("/v1/models", "accept", "*/*"), [true, false, false]);
        assert_eq!(of(&bindings[2], "/v1/files", &HeaderMap::new()), None);
    }
}
