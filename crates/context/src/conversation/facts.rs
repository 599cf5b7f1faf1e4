//! What the policy needs to know of one block. It is worked out once, from the block alone.
//!
//! A [`Piece`] is the block as it is read, and [`Facts`] is what is kept of it.

use forge_models::Tokens;
use forge_wire::{Document, Json, Kind, Role};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Source;
use crate::text::{self, KeyPoints, Reference, Stub, Term};

const PATH_KEYS: [&str; 5] = ["file_path", "filePath", "path", "notebook_path", "filename"];
const COMMAND_KEYS: [&str; 6] = ["command", "cmd", "pattern", "url", "query", "description"];
pub(super) const SUBJECT_CHARS: usize = 400;
/// Boilerplate is looked for in results up to this size; longer ones are trimmed for their length.
const SHORT_RESULT_BYTES: usize = 4096;
const TRIM_NOTE_BYTES: usize = 120;
const BYTES_PER_TOKEN: f64 = 3.6;
/// The tokens that frame a block.
const BLOCK_TOKENS: u64 = 4;

/// What [`forge_models::count_tokens`] would roughly give for this many bytes of code or tool output.
pub fn estimate_tokens(bytes: usize) -> Tokens {
    Tokens((bytes as f64 / BYTES_PER_TOKEN).ceil() as u64)
}

/// One block in no format, for a caller that builds a [`Conversation`](super::Conversation) itself.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub kind: Kind,
    pub role: Role,
    /// A call's input, as JSON or as plain text; otherwise what the model reads.
    pub text: &'a str,
    /// The tool, on definitions and calls. A result needs it only if it has no call.
    pub name: &'a str,
    pub call_id: &'a str,
    pub is_error: bool,
}

impl<'a> Piece<'a> {
    pub fn new(kind: Kind, role: Role, text: &'a str) -> Self {
        Self { kind, role, text, name: "", call_id: "", is_error: false }
    }

    pub fn call(call_id: &'a str, name: &'a str, input: &'a str) -> Self {
        Self { name, call_id, ..Self::new(Kind::ToolCall, Role::Assistant, input) }
    }

    pub fn result(call_id: &'a str, text: &'a str, is_error: bool) -> Self {
        Self { call_id, is_error, ..Self::new(Kind::ToolResult, Role::Tool, text) }
    }

    fn digest(&self) -> u64 {
        let seed = (self.kind as u64) << 8 | (self.role as u64) << 1 | u64::from(self.is_error);
        [self.name, self.call_id, self.text].iter().fold(seed, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
    }
}

/// One block, without its text.
#[derive(Clone, Debug)]
pub struct Facts {
    pub kind: Kind,
    pub role: Role,
    /// Equal for blocks that the model reads alike.
    pub digest: u64,
    /// By tiktoken or an estimate of it, not yet scaled to the model.
    pub tokens: Tokens,
    /// Its [`evidence`](crate::evidence). The system prompt, tool definitions and thinking have none.
    pub terms: Box<[Term]>,
    pub tool: Box<str>,
    pub call_id: Box<str>,
    /// The path or command of a call.
    pub subject: Box<str>,
    /// Equal for calls of one tool with one input.
    pub(crate) signature: u64,
    /// The hash of the path that a call names.
    pub(crate) path: Option<u64>,
    /// A call or definition of Forge's recall.
    pub(crate) recalls: bool,
    pub(crate) loads_skill: bool,
    pub(crate) asks_for_summary: bool,
    /// The tools or instruction files that it holds, each with its share of the tokens.
    pub(super) sources: Box<[(Source, f64)]>,
    pub output: Option<Output>,
}

/// What only results have.
#[derive(Clone, Debug)]
pub struct Output {
    pub reference: Reference,
    pub chars: usize,
    /// The tokens of its text, without any images.
    pub text_tokens: Tokens,
    pub(crate) key_points: KeyPoints,
    /// Flagged as a failure, or worded as one.
    pub is_error: bool,
    pub user_words: bool,
    /// Its text can be stored exactly, and is not a stub already.
    pub replaceable: bool,
    /// Its stored text is all of it: it has no image or other such part, and nothing was lost in decoding.
    pub(crate) recallable_whole: bool,
    pub(crate) says_unchanged: bool,
    pub(crate) has_boilerplate: bool,
}

impl Facts {
    /// `count` is given the text that the model reads, once. Pass `|text| estimate_tokens(text.len())` for speed.
    pub fn new(piece: &Piece<'_>, count: impl FnOnce(&str) -> Tokens) -> Self {
        let input = (piece.kind == Kind::ToolCall).then(|| Input::read(piece.text));
        let text = input.as_ref().map_or(piece.text, |input| &input.text);
        let has_terms =
            piece.role != Role::System && matches!(piece.kind, Kind::Text | Kind::ToolCall | Kind::ToolResult);
        let text_tokens = count(text);
        let framing = if text.is_empty() && piece.kind == Kind::Text { 0 } else { BLOCK_TOKENS };
        Self {
            kind: piece.kind,
            role: piece.role,
            digest: piece.digest(),
            tokens: text_tokens + Tokens(framing + input.as_ref().map_or(0, |input| input.members * BLOCK_TOKENS)),
            terms: if has_terms { text::evidence(text).into() } else { Box::default() },
            tool: piece.name.into(),
            call_id: piece.call_id.into(),
            subject: input.as_ref().map_or("", |input| &input.subject).into(),
            signature: input.as_ref().map_or(0, |_| xxh3_64_with_seed(text.as_bytes(), xxh3_64(piece.name.as_bytes()))),
            path: input.as_ref().filter(|input| input.names_path).map(|input| xxh3_64(input.subject.as_bytes())),
            recalls: text::is_recall_tool(piece.name)
                || input.as_ref().is_some_and(|i| text::is_recall_command(&i.subject)),
            loads_skill: input.as_ref().is_some_and(|input| text::loads_skill(&input.subject, input.names_path)),
            asks_for_summary: piece.role == Role::User
                && matches!(piece.kind, Kind::Text | Kind::Other)
                && text::asks_for_summary(text),
            sources: Box::default(),
            output: (piece.kind == Kind::ToolResult).then(|| Output::new(text, piece.is_error, text_tokens)),
        }
    }

    /// About how much memory this takes.
    pub(super) fn bytes(&self) -> usize {
        let points = self.output.as_ref().map_or(0, |output| output.key_points.bytes());
        size_of::<Self>()
            + size_of_val(&*self.terms)
            + self.tool.len()
            + self.call_id.len()
            + self.subject.len()
            + size_of_val(&*self.sources)
            + points
    }
}

impl Output {
    fn new(text: &str, flagged: bool, text_tokens: Tokens) -> Self {
        let chars = text.chars().count();
        Self {
            reference: Reference::of(text),
            chars,
            text_tokens,
            key_points: Stub::room(chars).map(|_| KeyPoints::read(text, Stub::KEY_POINT_CHARS)).unwrap_or_default(),
            is_error: flagged || text::looks_like_error(text),
            user_words: text::holds_user_words(text, flagged),
            replaceable: !text.starts_with(text::STUB_PREFIX),
            recallable_whole: true,
            says_unchanged: text::says_unchanged(text),
            has_boilerplate: text.len() <= SHORT_RESULT_BYTES && text::has_boilerplate(text, TRIM_NOTE_BYTES),
        }
    }
}

/// A call's input, the same however its JSON was spaced or escaped.
pub struct Input {
    /// Its values, one after another.
    pub text: String,
    members: u64,
    pub subject: String,
    pub names_path: bool,
}

impl Input {
    pub fn read(input: &str) -> Self {
        let document = Document::parse(input.as_bytes());
        let Some(root) = document.as_ref().ok().map(Document::root).filter(|root| root.is_object()) else {
            let decoded = document.as_ref().ok().and_then(|document| document.root().as_str());
            let input = decoded.as_deref().unwrap_or(input);
            let subject = text::one_line(text::scripted_command(input).unwrap_or(input), SUBJECT_CHARS);
            return Self { text: input.to_owned(), members: 1, subject, names_path: false };
        };
        let first = |keys: &[&str]| keys.iter().find_map(|key| root.get(key));
        let (command, path) = (first(&COMMAND_KEYS[..2]), first(&PATH_KEYS));
        // An editor tool's `command` is a verb such as `view`, and a search's `path` only narrows its pattern.
        let named = path.filter(|_| first(&COMMAND_KEYS[2..3]).is_none());
        let subject = [named.or(command).or(first(&COMMAND_KEYS)).unwrap_or(root)].into_iter();
        let words = subject.chain(path.filter(|_| named.is_none())).flat_map(Json::leaves).map(Json::text);
        let subject = text::one_line(&Vec::from_iter(words).join(" "), SUBJECT_CHARS);
        let values = Vec::from_iter(root.leaves().into_iter().map(Json::text));
        Self { text: values.join("\n"), members: values.len() as u64, subject, names_path: named.is_some() }
    }
}
