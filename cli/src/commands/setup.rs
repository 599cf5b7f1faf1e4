//! `setup`: showing what would change, asking, and doing or undoing it.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::Cx;
use crate::agents::setup::edit::Edit;
use crate::agents::setup::plan::{self, Plan};
use crate::agents::setup::survey::Survey;
use crate::agents::setup::{Standing, files};
use crate::render::{self, BOLD, CAUTION, paint, plain};

const ROUTING: &str = "dynamic_routing: {enabled: true, strategy: measured}";
const OFFER: &str = "Routing starts each turn with effort at most `high`, and moves it as you rate turns.";

#[derive(clap::Args)]
pub struct Args {
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Also turn routing on, for all your projects
    #[arg(long)]
    routing: bool,
    /// Take back what setup changed, and keep what you have changed since
    #[arg(long, conflicts_with = "routing")]
    undo: bool,
}

pub fn run(args: Args, cx: &Cx) -> Result<ExitCode> {
    let mut survey = Survey::take(cx)?;
    if args.undo {
        let plan = plan::undo(&survey)?;
        let end = if !plan.applied {
            "The rest stays until that is mended."
        } else if plan.changes.is_empty() {
            "There was nothing to undo."
        } else {
            "Open a new terminal for this to apply."
        };
        cx.show(&plan, |plan| render(plan) + end)?;
        return Ok(if plan.applied { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    ensure!(!survey.launchers.is_empty(), "{}", Standing::NoAgent);

    let (preferences, routing) = (cx.home.config_dir().join("PREFERENCES.md"), Edit::Preference(ROUTING.into()));
    // Not where the user has made a choice already.
    let can_route = files::read(&preferences).is_ok_and(|mut file| matches!(routing.make(&mut file), Ok(Some(_))));
    let add_routing = |survey: &mut Survey<'_>| survey.want(&preferences, "routing", routing.clone());
    if args.routing {
        add_routing(&mut survey);
    }
    let offers_routing = can_route && !args.routing;
    let offer =
        if offers_routing { format!("\n{OFFER} `forgectl setup --routing` turns it on.") } else { String::new() };
    if args.yes || cx.json {
        return cx.show(&plan::set_up(&survey, args.yes)?, |plan| render(plan) + &outcome(plan) + &offer);
    }

    let mut plan = plan::set_up(&survey, false)?;
    render::print(&render(&plan))?;
    if !plan.changes.is_empty() && !confirm("Make these changes?")? {
        render::print("Nothing was changed. `forgectl setup --yes` makes the changes without asking.")?;
        return Ok(ExitCode::SUCCESS);
    }
    if offers_routing && confirm(&format!("{OFFER}\nTurn it on for all your projects?"))? {
        add_routing(&mut survey);
    }
    // Worked out anew, since a file may have changed while the user was reading.
    plan = plan::set_up(&survey, true)?;
    render::print(&outcome(&plan))?;
    Ok(ExitCode::SUCCESS)
}

fn confirm(question: &str) -> Result<bool> {
    write!(io::stdout(), "{question} [y/N] ").and_then(|()| io::stdout().flush())?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn render(plan: &Plan) -> String {
    let mut text = String::new();
    if !plan.agents.is_empty() {
        text += &format!("Found {}.\n\n", plan.agents.join(", "));
    }
    for changes in plan.changes.chunk_by(|one, other| one.path == other.path) {
        text += &format!("{}\n", paint(BOLD, changes[0].path.display()));
        text.extend(changes.iter().map(|change| format!("  {}\n", plain(&change.what))));
    }
    text.extend(plan.notes.iter().map(|note| format!("{} {}\n", paint(CAUTION, "note:"), plain(note))));
    if text.is_empty() { text } else { text + "\n" }
}

fn outcome(plan: &Plan) -> String {
    let agent = plan.agents.first().unwrap_or(&"claude");
    match plan.changes.is_empty() {
        true => "There is nothing more to change.".into(),
        false => format!(
            "Done. Open a new terminal or restart your editor, and start `{agent}` as usual.\n\
             `FORGE=off {agent}` skips Forge once, and `forgectl setup --undo` takes all this back."
        ),
    }
}
