//! Finding retrieved documents in a request.

use std::ops::Range;

use forge_wire::Json;
use regex::regex;

/// What lies inside each innermost pair of document tags.
pub fn tagged(text: &str) -> Vec<Range<usize>> {
    // The tags in which harnesses wrap retrieved text inside a user's message.
    let tags = regex!(
        r"(?i-u)<(/?)(documents?|doc|retrieved(?:[_-][a-z]+)?|search[_-]results?|file(?:[_-]contents?)?|attachment)(?u:\s[^<>]*)?>"
    );
    // A tag that names a plan or a file of rules holds instructions, which are never cut.
    let instructions = regex!(r"(?i-u)\b(?:plan|agents|claude|skill|instructions)\.md\b");
    let (mut found, mut open, mut instructs) = (Vec::new(), None, false);
    for tag in tags.captures_iter(text) {
        let (span, name) = (tag.get_match().range(), tag[2].to_ascii_lowercase());
        if tag[1].is_empty() && !instructs {
            (open, instructs) = (Some((name, span.end)), instructions.is_match(&tag[0]));
        } else if let Some((_, start)) = open.take_if(|(opened, _)| !tag[1].is_empty() && *opened == name) {
            found.extend((!instructs).then_some(start..span.start));
            instructs = false;
        }
    }
    found
}

/// The strings of a document block that the model reads as text. A PDF or a file id has none.
pub fn strings(document: Json<'_>) -> Vec<Json<'_>> {
    let source = document.get("source").filter(|source| source.is_object()).unwrap_or(document);
    let plain = source.get("data").filter(|_| source.is("type", "text")).or(source.get("content"));
    let parts = plain.into_iter().flat_map(Json::items).filter_map(|part| part.get("text"));
    plain.into_iter().chain(parts).filter(|text| text.is_string()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn documents_are_the_innermost_tags_and_a_plan_is_not_one() {
        let text = r#"<documents><doc id="1">a</doc></documents> <file path="T01-PLAN.md"><doc>b</doc></file> <FILE>c</file> <doc>"#;
        assert_eq!(super::tagged(text).into_iter().map(|range| &text[range]).collect::<Vec<_>>(), ["a", "c"]);
    }
}
