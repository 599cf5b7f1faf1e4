//! `setup`: showing what would change, asking, and doing or undoing it.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use forge_api::v1::compactions_client::CompactionsClient;
use forge_api::v1::following_client::FollowingClient;
use forge_api::v1::{AttendRequest, FollowingRequest, Scope};

use super::replay::folders;
use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::setup::edit::Edit;
use crate::agents::setup::plan::{self, Plan};
use crate::agents::setup::{Choices, NO_AGENT, Threshold, files};
use crate::agents::wiring::threshold;
use crate::render::{self, BOLD, CAUTION, paint, plain};

const ROUTING: &str = "dynamic_routing: {enabled: true, strategy: measured}";
const OFFER: &str = "Routing starts each turn with effort at most `high`, and moves it as you rate turns.";
const PATIENCE: Duration = Duration::from_secs(10);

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
    let (preferences, routing) = (cx.home.config_dir().join("PREFERENCES.md"), Edit::Preference(ROUTING.into()));
    // Not where the user has made a choice already.
    let can_route = files::read(&preferences).is_ok_and(|mut file| matches!(routing.make(&mut file), Ok(Some(_))));
    let (routing, offers_routing) = ((preferences, routing), can_route && !args.routing);
    let mut choices = Choices { preference: args.routing.then(|| routing.clone()), codex: None };
    let mut plan = plan::set_up(cx, &choices, false)?;
    ensure!(!plan.agents.is_empty() || !plan.changes.is_empty(), NO_AGENT);
    if plan.agents.contains(&"codex") {
        choices.codex = patiently(codex_threshold(cx)).await.ok();
        plan = plan::set_up(cx, &choices, false)?;
    }

    if args.yes || cx.json {
        if args.yes {
            plan = apply(cx, &choices).await?;
        }
        let offer = format!("\n{OFFER} `forgectl setup --routing` turns it on.");
        return cx.show(&plan, |plan| render(plan) + &outcome(plan) + if offers_routing { &offer } else { "" });
    }
    render::print(&render(&plan))?;
    if !plan.changes.is_empty() && !confirm("Make these changes?")? {
        render::print("Nothing was changed. `forgectl setup --yes` makes the changes without asking.")?;
        return Ok(ExitCode::SUCCESS);
    }
    if offers_routing && confirm(&format!("{OFFER}\nTurn it on for all your projects?"))? {
        choices.preference = Some(routing);
    }
    // Worked out anew, since a file may have changed while the user was reading.
    let mut done = apply(cx, &choices).await?;
    done.notes.retain(|note| !plan.notes.contains(note));
    render::print(&(notes(&done) + &outcome(&done)))?;
    Ok(ExitCode::SUCCESS)
}

/// It is for all projects, so the preferences of the one that this runs in have no say.
async fn codex_threshold(cx: &Cx) -> Result<Threshold> {
    let line = Invocation { program: "codex".into(), ..Invocation::of_user(cx) };
    let scope = Some(Scope { dir: line.home().to_string_lossy().into(), session: "setup".into() });
    let request = AttendRequest { scope, ..threshold::request(&line, true)? };
    let window = request.window_tokens;
    let told = CompactionsClient::new(cx.channel().await?).attend(request).await?.into_inner().message().await?;
    let told = told.unwrap_or_default();
    Ok(Threshold { settings: threshold::settings(&told, window), least_tokens: told.turn_end_tokens })
}

async fn apply(cx: &Cx, choices: &Choices) -> Result<Plan> {
    let mut plan = plan::set_up(cx, choices, true)?;
    let followed = patiently(async {
        let mut following = FollowingClient::new(cx.channel().await?);
        for (agent, place) in folders::all()?.into_iter().filter(|(agent, _)| plan.agents.contains(agent)) {
            let paths = vec![place.to_string_lossy().into()];
            let threshold_tokens = choices.codex.as_ref().filter(|_| agent == "codex").and_then(|it| it.least_tokens);
            following.start_following(FollowingRequest { agent: agent.into(), paths, threshold_tokens }).await?;
        }
        Ok(())
    });
    let why = followed.await.err().map(|error| render::describe(&error));
    plan.notes.extend(why.map(|why| format!("No transcript is followed yet: {why}. Mend that, and run this again.")));
    Ok(plan)
}

async fn undo(cx: &Cx) -> Result<ExitCode> {
    let mut plan = plan::undo(cx)?;
    // With no data, no daemon has been told to follow anything.
    if cx.home.data_dir().exists() {
        let stopped = patiently(async {
            let mut following = FollowingClient::new(cx.channel().await?);
            for (agent, _) in folders::all()? {
                following.stop_following(FollowingRequest { agent: agent.into(), ..Default::default() }).await?;
            }
            Ok(())
        });
        let why = stopped.await.err().map(|error| render::describe(&error));
        plan.notes.extend(why.map(|why| format!("Forge still follows transcripts whenever it runs: {why}.")));
    }
    let end = if !plan.applied {
        "The rest stays until that is mended."
    } else if plan.changes.is_empty() {
        "There was nothing to undo."
    } else {
        "Restart any agent that is running."
    };
    cx.show(&plan, |plan| render(plan) + end)?;
    Ok(if plan.applied { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.ok().context("forged does not answer")?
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
    text += &notes(plan);
    if text.is_empty() { text } else { text + "\n" }
}

fn notes(plan: &Plan) -> String {
    plan.notes.iter().map(|note| format!("{} {}\n", paint(CAUTION, "note:"), plain(note))).collect()
}

fn outcome(plan: &Plan) -> String {
    let agent = plan.agents.first().unwrap_or(&"claude");
    match plan.changes.is_empty() {
        true => "There is nothing more to change.".into(),
        false => format!(
            "Done. Start `{agent}` as usual, and restart any that is running.\n\
             `FORGE=off {agent}` turns Forge's ceilings and levers off once, and `forgectl setup --undo` takes all this back."
        ),
    }
}
