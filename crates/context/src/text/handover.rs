//! What Forge says to a model about a summary, and how it quotes others there.

use regex::regex;

/// For an agent that compacts by itself, whose own model writes the summary.
pub const PRIORITIES: &str = "Write the summary for a model that will carry on this work with nothing else to go by. \
    Keep, in this order: the goal; the user's constraints and corrections, in their own words; decisions and their \
    reasons; the files touched and what changed in each; open errors, with their exact messages; the next steps. Of \
    tool output keep findings, figures and error codes, and stack traces only for a fault that is still open. Leave \
    out what can be read again from a file. Say that later instructions outrank the summary.";

/// Text from the model or a tool, unable to pass for the user's, or to end the tags that it stands in.
pub fn quoted(text: &str) -> String {
    let our_tag = regex!(r"(?i)<(\s*/?\s*(?:user|kept|quote|system-reminder))([\s>/]|$)");
    our_tag.replace_all(text, "&lt;$1$2").into_owned()
}
