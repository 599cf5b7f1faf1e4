//! The commands grouped by job, for `--help` and for the manual's reference.

use clap::builder::{PossibleValue, StyledStr};
use clap::{Arg, Command, CommandFactory};

use crate::Arguments;

/// The everyday ones first. A test fails until a new command is in one of them.
const JOBS: [(&str, &[&str]); 6] = [
    ("Every day", &["setup", "report", "budget", "quota", "rate", "ui"]),
    ("Try it", &["replay", "run"]),
    ("Look closer", &["explain", "inspect", "recall", "history", "prices", "prefs", "init", "watch"]),
    ("Look after it", &["doctor", "status", "stop", "purge", "export", "import", "sync", "completions"]),
    ("Connect another tool", &["gateway", "mcp", "statusline"]),
    ("Drive it from a harness", &["route", "start", "finish", "prompt", "anchor", "partition", "optimize", "compact"]),
];

const END: &str =
    "`forgectl` alone shows today's spend and what to do next. `forgectl COMMAND --help` explains one command.";

fn by_job(forgectl: &Command) -> [(&'static str, Vec<&Command>); 6] {
    JOBS.map(|(job, names)| (job, names.iter().filter_map(|name| forgectl.find_subcommand(name)).collect()))
}

pub fn grouped(forgectl: Command) -> Command {
    let (heading, literal) = (forgectl.get_styles().get_header(), forgectl.get_styles().get_literal());
    let width = forgectl.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut text = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (job, commands) in by_job(&forgectl) {
        text += &format!("\n{heading}{job}:{heading:#}\n");
        for command in commands {
            let about = command.get_about().map(StyledStr::to_string).unwrap_or_default();
            text += &format!("  {literal}{:width$}{literal:#}  {about}\n", command.get_name());
        }
    }
    text += &format!("\n{heading}Options:{heading:#}\n{{options}}\n\n{END}");
    forgectl.help_template(text)
}

/// The manual's list of commands, in Markdown. It names their options, and leaves explaining them to `--help`.
pub fn reference() -> String {
    let forgectl = Arguments::command();
    let mut text = String::new();
    for (job, commands) in by_job(&forgectl) {
        text += &format!("\n## {job}\n");
        text.extend(commands.into_iter().map(|command| entry("", command)));
    }
    text
}

fn entry(parent: &str, command: &Command) -> String {
    let name = format!("{parent}{}", command.get_name());
    let shown = command.get_arguments().filter(|argument| !argument.is_hide_set());
    let (operands, options): (Vec<_>, Vec<_>) = shown.partition(|argument| argument.is_positional());
    let usage: String = options.into_iter().chain(operands).map(usage).collect();
    let about = command.get_about().map(StyledStr::to_string).unwrap_or_default();
    let mut text = format!("\n`{name}{usage}`\\\n{about}.\n");
    text.extend(command.get_subcommands().map(|inner| entry(&format!("{name} "), inner)));
    text
}

fn usage(argument: &Arg) -> String {
    let flag = argument.get_long().map(|long| format!("--{long}"));
    let value = argument.get_action().takes_values().then(|| value(argument));
    let typed = flag.into_iter().chain(value).collect::<Vec<_>>().join(" ");
    if argument.is_required_set() { format!(" {typed}") } else { format!(" [{typed}]") }
}

fn value(option: &Arg) -> String {
    let choices: Vec<_> = option.get_value_parser().possible_values().into_iter().flatten().collect();
    match option.get_value_names() {
        _ if !choices.is_empty() => choices.iter().map(PossibleValue::get_name).collect::<Vec<_>>().join("|"),
        Some(names) => names.join(" "),
        None => option.get_id().as_str().to_uppercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_a_job() {
        let forgectl = Arguments::command();
        let has_job = |command: &Command| JOBS.iter().any(|(_, names)| names.contains(&command.get_name()));
        let left_out = forgectl.get_subcommands().filter(|command| !command.is_hide_set() && !has_job(command));
        assert_eq!(left_out.map(Command::get_name).collect::<Vec<_>>(), [""; 0], "add these to JOBS");
    }
}
