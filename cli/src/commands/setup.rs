//! `setup`: showing what would change, asking, and doing or undoing it.

use std::io::{self, Write};

use super::replay::folders;
use crate::agents::invocation::Invocation;
use crate::agents::known::codex::threshold;
use crate::agents::setup::{self, Choices, NO_AGENT, Plan};
use crate::agents::steering;
use crate::prelude::*;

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

pub async fn run(args: Args, cx: &Cx) -> Result<ExitCode> {
    if args.undo {
        return undo(cx).await;
    }
    let offers_routing = !args.routing && setup::can_route(cx);
    let mut choices = Choices { routing: args.routing, codex: None };
    let mut plan = setup::set_up(cx, &choices)?.0.plan;
    ensure!(!plan.agents.is_empty() || !plan.changes.is_empty(), NO_AGENT);
    if plan.agents.contains(&"codex") {
        choices.codex = codex_threshold(cx).await.ok();
        plan = setup::set_up(cx, &choices)?.0.plan;
    }

    if args.yes || cx.json {
        let plan = if args.yes { apply(cx, &choices).await? } else { plan };
        let offer = format!("\n{OFFER} `forgectl setup --routing` turns it on.");
        return cx.show(&plan, |plan| render(plan) + &outcome(plan) + if offers_routing { &offer } else { "" });
    }
    render::print(&render(&plan))?;
    if !plan.changes.is_empty() && !confirm("Make these changes?")? {
        render::print("Nothing was changed. `forgectl setup --yes` makes the changes without asking.")?;
        return Ok(ExitCode::SUCCESS);
    }
    choices.routing |= offers_routing && confirm(&format!("{OFFER}\nTurn it on for all your projects?"))?;
    // Worked out anew, since a file may have changed while the user was reading.
    let mut done = apply(cx, &choices).await?;
    done.notes.retain(|note| !plan.notes.contains(note));
    render::print(&(notes(&done) + &outcome(&done)))?;
    Ok(ExitCode::SUCCESS)
}

/// It is for all projects, so the preferences of the one that this runs in have no say.
async fn codex_threshold(cx: &Cx) -> Result<AttendRequest> {
    let line = Invocation { program: "codex".into(), ..Invocation::in_dir(&cx.dir) };
    let scope = Some(Scope { dir: line.home().to_string_lossy().into(), session: "setup".into() });
    let mut request = AttendRequest { scope, ..threshold::request(&line, true)? };
    steering::attend(cx.channel().await?, &mut request).await?;
    Ok(request)
}

async fn apply(cx: &Cx, choices: &Choices) -> Result<Plan> {
    let mut plan = setup::set_up(cx, choices)?.0.commit()?;
    let least_tokens = choices.codex.as_ref().and_then(|asked| asked.told.as_ref()?.turn_end_tokens);
    let follow = async {
        for (agent, place) in folders::all()?.into_iter().filter(|(agent, _)| plan.agents.contains(agent)) {
            let (agent, paths) = (agent.to_owned(), vec![place.display().to_string()]);
            let threshold_tokens = least_tokens.filter(|_| agent == "codex");
            cx.following().await?.start_following(FollowingRequest { agent, paths, threshold_tokens }).await?;
        }
        Ok(())
    };
    let why = follow.await.err().map(|error| render::describe(&error));
    plan.notes.extend(why.map(|why| format!("No transcript is followed yet: {why}. Mend that, and run this again.")));
    Ok(plan)
}

async fn undo(cx: &Cx) -> Result<ExitCode> {
    let mut plan = setup::undo(cx)?;
    // With no data, no daemon has been told to follow anything.
    let stop_following = async {
        for (agent, _) in folders::all()?.into_iter().filter(|_| cx.home.data_dir().exists()) {
            let request = FollowingRequest { agent: agent.into(), ..Default::default() };
            cx.following().await?.stop_following(request).await?;
        }
        Ok(())
    };
    let why = stop_following.await.err().map(|error| render::describe(&error));
    plan.notes.extend(why.map(|why| format!("Forge still follows transcripts whenever it runs: {why}.")));
    let end = match (plan.applied, plan.changes.is_empty()) {
        (false, _) => "The rest stays until that is mended.",
        (true, true) => "There was nothing to undo.",
        (true, false) => "Restart any agent that is running.",
    };
    cx.show(&plan, |plan| render(plan) + end)?;
    Ok(if plan.applied { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn confirm(question: &str) -> Result<bool> {
    write!(io::stdout(), "{question} [y/N] ").and_then(|()| io::stdout().flush())?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn render(plan: &Plan) -> String {
    let mut text = String::from_iter(plan.agents.first().map(|_| format!("Found {}.\n\n", plan.agents.join(", "))));
    for changes in plan.changes.chunk_by(|one, other| one.path == other.path) {
        text += &format!("{}\n", paint(BOLD, changes[0].path.display()));
        text.extend(changes.iter().map(|change| format!("  {}\n", plain(&change.what))));
    }
    text += &notes(plan);
    if text.is_empty() { text } else { text + "\n" }
}

fn notes(plan: &Plan) -> String {
    plan.notes.iter().map(|note| format!("{} {}\n", paint(CAUTION, "note:"), plain(note))).collect()
}

fn outcome(plan: &Plan) -> String {
    let agent = plan.agents.first().unwrap_or(&"claude");
    // Codex's background server keeps the variables that it started with.
    let off = format!("FORGE=off {agent}{}", if *agent == "codex" { " --no-daemon" } else { "" });
    match plan.changes.is_empty() {
        true => "There is nothing more to change.".into(),
        false => format!(
            "Done. Start `{agent}` as usual, and restart any that is running.\n\
             `{off}` turns Forge's ceilings and levers off once, and `forgectl setup --undo` takes all this back."
        ),
    }
}
