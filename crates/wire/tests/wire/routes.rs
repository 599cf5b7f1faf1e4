//! Which paths call a model.

use forge_wire::{Format, Route, response_in};

#[test]
fn a_path_gives_its_dialect_and_any_model_that_it_names() {
    let vertex = "/v1/projects/p/locations/global/publishers/anthropic/models";
    for (path, right) in [
        ("/anthropic/v1/messages", Some((Format::Anthropic, None))),
        (&format!("{vertex}/claude-opus-5@1:streamRawPredict"), Some((Format::Anthropic, Some("claude-opus-5@1")))),
        ("/openai/deployments/x/chat/completions", Some((Format::Chat, None))),
        ("/responses", Some((Format::Responses, None))),
        ("/v1beta/models/gemini-4-neon:generateContent", Some((Format::Gemini, Some("gemini-4-neon")))),
        ("/v1internal:streamGenerateContent", Some((Format::Gemini, None))),
        (&format!("{vertex}/count-tokens:rawPredict"), None),
        ("/v1beta/models/gemini-4-neon:countTokens", None),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/1/messages", None),
    ] {
        assert_eq!(Route::of(path).map(|route| (route.format, route.model)), right, "{path}");
    }
}

#[test]
fn a_poll_or_a_cancellation_names_its_response() {
    let paths = ["/v1/responses/r_1", "/responses/r_1/cancel", "/v1/responses/r_1/input_items", "/v1/responses"];
    assert_eq!(paths.map(response_in), [Some("r_1"), Some("r_1"), None, None]);
}
