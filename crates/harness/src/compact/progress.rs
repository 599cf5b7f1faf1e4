//! Where the work stood at the end of a span: what was failing, and what was left to do.

use std::collections::HashSet;

use forge_context::inspect::Part;
use forge_context::text::{findings, keeps_list, one_line, quoted, to_do};
use forge_wire::{Kind, Role};
use itertools::Itertools;
use regex::regex;

use super::job::Job;
use super::shorten::sentences;
use super::summary::stands_alone;

const OPEN_ERRORS: usize = 5;
const ERROR_BYTES: usize = 400;
const STEP_CHARS: usize = 240;
const STATED_STEPS: usize = 3;
/// A search that found nothing, or a tool called wrongly, stops mattering after this many replies.
const SLIP_REPLIES: u32 = 5;
const LOOKING: [&str; 8] = ["read", "grep", "rg", "glob", "find", "ls", "cat", "which"];

impl<'a> Job<'a> {
    /// The last failure of each kind of call that has not succeeded since, even after the span.
    pub fn open_errors(&self, end: usize) -> Vec<String> {
        let (survey, mut met) = (self.survey, HashSet::new());
        let now = survey.parts.get(end).map_or(survey.request.turns(), |next| next.block.turn);
        let results = survey.parts.iter().enumerate().rev().filter(|(_, part)| part.block.kind == Kind::ToolResult);
        let open = results.filter(|(index, part)| {
            let kind = self.kind_of_call(part);
            let only_looks = kind.split(' ').next().is_some_and(|first| LOOKING.contains(&first));
            let stale = (only_looks || part.text.contains("<tool_use_error>")) && part.block.turn + SLIP_REPLIES < now;
            met.insert(kind) && part.failed() && *index < end && !stale && !self.is_protected(part)
        });
        let lines = open.take(OPEN_ERRORS).collect_vec().into_iter().rev().map(|(_, part)| {
            let said = one_line(&findings(&part.text, ERROR_BYTES, self.debugging), ERROR_BYTES);
            quoted(&format!("- Turn {}, {}: {said}", self.turn(part), survey.describe(part)))
        });
        lines.collect()
    }

    /// `go test ./a` and `cd x && go test -run B` are the same kind of call, and so are two edits of one file.
    fn kind_of_call(&self, result: &Part<'a>) -> String {
        // How Codex heads the output of a command that an earlier call started.
        let started = regex!(r#"^Command: (?:\S+ -l?c ['"])?(.*)"#);
        let call = &self.survey.call(result).facts;
        let tool = call.tool.to_lowercase();
        if self.survey.call(result).names_path() || LOOKING.contains(&tool.as_str()) {
            return format!("{tool} {}", call.subject);
        }
        let script = started.captures(&result.text).and_then(|it| it.get(1)).map_or(&*call.subject, |it| it.as_str());
        let mut commands = script.split(['&', ';', '|']).map(str::trim);
        let command = commands.find(|command| !command.is_empty() && !command.starts_with("cd ")).unwrap_or(&tool);
        command.split_whitespace().filter(|word| *word != "env" && !word.contains('=')).take(2).join(" ")
    }

    pub fn next_steps(&self, end: usize) -> Vec<String> {
        let in_hand = regex!(r"(?i)(?-u:\b)(?:need to|I.ll|I will|let me|I.m going to)(?-u:\b)|接下来");
        // Work that is announced for later, and what the model says as it goes, which holds for one reply.
        let planned = regex!(
            r"(?i)(?-u:\b)(?:next steps?(?: is| are|:)|next[,:] |next I|to-?do:|remaining (?:work|steps)|still (?:needs?|have) to)|下一步"
        );
        let (survey, span) = (self.survey, &self.survey.parts[..end]);
        let last_turn = span.last().map_or(0, |part| part.block.turn);
        let mut stated = Vec::new();
        for part in span.iter().filter(|part| part.is(Role::Assistant, Kind::Text)) {
            let looks_ahead = |sentence: &&str| {
                (planned.is_match(sentence) && stands_alone(sentence))
                    || (part.block.turn == last_turn && in_hand.is_match(sentence))
            };
            let said = sentences(&part.text).filter(looks_ahead);
            stated.extend(said.map(|sentence| format!("Said at turn {}: {sentence}", self.turn(part))));
        }
        let done = span.iter().filter(|part| part.block.kind == Kind::ToolResult && !part.failed());
        let listing = done.map(|part| (&*survey.call(part).facts.tool, part)).filter(|(tool, _)| keeps_list(tool));
        let open = to_do(listing.map(|(tool, part)| (tool, survey.input(part), part.text.to_string())));
        let steps = open.into_iter().chain(stated.into_iter().tail(STATED_STEPS));
        steps.map(|step| format!("- {}", quoted(&one_line(&step, STEP_CHARS)))).collect()
    }
}
