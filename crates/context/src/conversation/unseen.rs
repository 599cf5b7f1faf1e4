//! The size of what is billed but cannot be read: hidden thinking, images and encoded files.

use forge_models::Tokens;
use forge_wire::Json;

use super::estimate_tokens;

pub(super) const IMAGE_TOKENS: Tokens = Tokens(1500);
/// For an encoded file, such as a PDF.
const FILE_BYTES_PER_TOKEN: usize = 16;
/// A string that starts with this many characters of Base64 is encoded data.
const ENCODED_BYTES: usize = 512;
/// How a data URL of an image starts, and PNG, JPEG, WebP and GIF in Base64.
const IMAGE_STARTS: [&str; 6] = ["data:image", "iVBORw0K", "/9j/", r"\/9j\/", "UklGR", "R0lGOD"];
/// Where each format carries thinking in sealed form.
const SEALS: [&str; 4] = ["signature", "encrypted_content", "thinkingSignature", "data"];
/// Claude bills 0.27 tokens for each character of a signature, less 80. These are the same by Forge's count, which is
/// also close to OpenAI's for encrypted reasoning.
const TOKENS_PER_SEAL_BYTE: f64 = 0.175;
const SEAL_OVERHEAD: Tokens = Tokens(52);

/// What old thinking is billed at, however little of its text is shown.
pub(super) fn thinking(block: Json<'_>) -> Tokens {
    let seal = SEALS.iter().find_map(|key| block.get(key));
    Tokens(seal.map_or(0, |seal| seal.raw().len() as u64)).times(TOKENS_PER_SEAL_BYTE) - SEAL_OVERHEAD
}

/// The size of a block of no known shape, if it holds encoded data. `count` sizes the rest by its bytes.
pub(super) fn encoded(block: Json<'_>, count: impl FnOnce(usize) -> Tokens) -> Option<Tokens> {
    let strings = block.leaves().into_iter().filter(|leaf| leaf.is_string());
    let data: Vec<_> = strings.map(|string| &string.raw()[1..]).filter(|text| is_encoded(text)).collect();
    let rest = block.raw().len() - data.iter().map(|text| text.len()).sum::<usize>();
    (!data.is_empty()).then(|| data.iter().map(|text| size(text.as_bytes())).sum::<Tokens>() + count(rest))
}

/// The size of a body that cannot be parsed, in which encoded data is still no text.
pub fn estimate_unread(body: &[u8]) -> Tokens {
    let runs = body.split(|byte| !is_base64(byte)).filter(|run| run.len() >= ENCODED_BYTES);
    let (bytes, tokens) = runs.fold((0, Tokens::ZERO), |(bytes, tokens), run| (bytes + run.len(), tokens + size(run)));
    tokens + estimate_tokens(body.len() - bytes)
}

fn size(encoded: &[u8]) -> Tokens {
    match IMAGE_STARTS.iter().any(|start| encoded.starts_with(start.as_bytes())) {
        true => IMAGE_TOKENS,
        false => Tokens((encoded.len() / FILE_BYTES_PER_TOKEN) as u64),
    }
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || br"+/=-_\".contains(byte)
}

fn is_encoded(text: &str) -> bool {
    let start = text.as_bytes().get(..ENCODED_BYTES);
    start.is_some_and(|start| start.starts_with(b"data:") || start.iter().all(is_base64))
}
