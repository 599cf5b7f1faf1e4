//! The size of what is billed but cannot be read: hidden thinking, images and encoded files.

use forge_models::Tokens;
use forge_wire::Json;

use super::estimate_tokens;

pub(super) const IMAGE_TOKENS: Tokens = Tokens(1500);
/// For an encoded file, such as a PDF.
const FILE_BYTES_PER_TOKEN: usize = 16;
/// A run of this many characters of Base64 is encoded data.
const ENCODED_BYTES: usize = 512;
/// How PNG, JPEG, WebP and GIF start in Base64.
const IMAGE_STARTS: [&str; 5] = ["iVBORw0K", "/9j/", r"\/9j\/", "UklGR", "R0lGOD"];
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

/// The size of a text that holds encoded data, which is not counted as text is.
pub(super) fn encoded(text: &[u8]) -> Option<Tokens> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || br"+/=-_\".contains(byte);
    let runs = text.split(|byte| !is_base64(byte)).filter(|run| run.len() >= ENCODED_BYTES);
    let size = |run: &[u8]| match IMAGE_STARTS.iter().any(|start| run.starts_with(start.as_bytes())) {
        true => IMAGE_TOKENS,
        false => Tokens((run.len() / FILE_BYTES_PER_TOKEN) as u64),
    };
    let (bytes, tokens) = runs.fold((0, Tokens::ZERO), |(bytes, tokens), run| (bytes + run.len(), tokens + size(run)));
    (bytes > 0).then(|| tokens + estimate_tokens(text.len() - bytes))
}

/// The size of a body that cannot be parsed.
pub fn estimate_unread(body: &[u8]) -> Tokens {
    encoded(body).unwrap_or(estimate_tokens(body.len()))
}
