//! The commands that serve only harnesses.

pub mod anchor;
pub mod compact;
pub mod optimize;
pub mod partition;
pub mod prompt;

use std::io::{self, IsTerminal};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::prelude::*;

/// Prints a request as it is, with an account of it on standard error; or the reply, with the request in it as JSON.
fn show_request(cx: &Cx, request: &[u8], reply: &impl Serialize, account: Vec<String>) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Shown<'a> {
        request: &'a RawValue,
        #[serde(flatten)]
        rest: serde_json::Value,
    }
    if cx.json {
        let request = serde_json::from_str(str::from_utf8(request)?.trim_start_matches('\u{feff}'))?;
        let mut rest = serde_json::to_value(reply)?;
        rest.as_object_mut().and_then(|fields| fields.remove("request"));
        render::json(&Shown { request, rest })?;
    } else {
        render::raw(request)?;
        render::note(format!("{}{}", if io::stdout().is_terminal() { "\n" } else { "" }, account.join("\n")));
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a text as it is, with any account of it on standard error; or the reply that holds it.
fn show_text(cx: &Cx, text: &str, reply: &impl Serialize, account: Option<String>) -> io::Result<()> {
    if cx.json {
        return render::json(reply);
    }
    render::print_text(text).map(|()| account.iter().for_each(|account| render::note(account.trim_end())))
}
