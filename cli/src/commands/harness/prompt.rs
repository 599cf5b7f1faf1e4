//! `prompt`.

use crate::commands::route::Unit;
use crate::prelude::*;

/// The table lists no more files that were left out; `--json` has them all.
const MAX_LEFT_OUT_ROWS: usize = 20;

#[derive(clap::Args)]
#[command(mut_args(|it| if it.get_id() == "kind" { it.help("Such as execute-task or plan-slice") } else { it }))]
pub struct Args {
    #[command(flatten)]
    unit: Unit,
    /// budget, balanced or quality [default: token_profile]
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// The most tokens that the prompt may have [default: by inline level]
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u32>,
    /// Print only the prompt, and any warning
    #[arg(long, short)]
    quiet: bool,
}

pub async fn run(Args { unit, profile, budget: budget_tokens, quiet }: Args, cx: &Cx) -> Result<ExitCode> {
    let (scope, Unit { kind: unit_type, id, tags, model, effort, checked }) = (cx.scope(), unit);
    let unit_id = id.unwrap_or_default();
    let request =
        BuildPromptRequest { scope, unit_type, unit_id, profile, budget_tokens, tags, model, effort, checked };
    let prompt = cx.prompts().await?.build_prompt(request).await?.into_inner();
    super::show_text(cx, &prompt.text, &prompt, (!quiet).then(|| account(&prompt)))?;
    render::warn_all(&prompt.warnings);
    Ok(ExitCode::SUCCESS)
}

fn account(prompt: &Prompt) -> String {
    let (listed, more) = prompt.left_out.split_at(prompt.left_out.len().min(MAX_LEFT_OUT_ROWS));
    let listed =
        listed.iter().map(|file| cells![file.name, "", "", "", format!("left out ({})", file.reason), file.path]);
    let more = (!more.is_empty()).then(|| cells![format!("{} more", more.len()), "", "", "", "left out", ""]);
    let table = sections(&prompt.sections, listed.chain(more));
    let model = choice_name(prompt.model.as_deref(), prompt.effort.as_deref());
    let skipped = if prompt.skip { "; the preferences skip this unit" } else { "" };
    let shared = prompt.cache_boundaries.last().map_or(0, |boundary| boundary.tokens);
    let [tokens, budget, shared] = [prompt.tokens, prompt.budget_tokens, shared].map(|tokens| count(tokens.into()));
    let fields = render::fields([
        ("model", plain(format!("{model} ({}){skipped}", prompt.tier))),
        ("profile", plain(format!("{} (inline level {})", prompt.profile, prompt.inline_level))),
        ("tokens", format!("{tokens} of {budget}; {shared} before the last cache boundary")),
    ]);
    format!("{table}\n{fields}")
}

pub(super) fn sections(sections: &[PromptSection], rows_below: impl IntoIterator<Item = Vec<String>>) -> String {
    let row = |it: &PromptSection| {
        let whole = if it.source_tokens > it.tokens { count(it.source_tokens.into()) } else { String::new() };
        let dropped = if it.dropped.is_empty() { String::new() } else { format!(" ({} dropped)", it.dropped.len()) };
        cells![it.name, it.layer, count(it.tokens.into()), whole, it.steps.join(", ") + &dropped, it.path()]
    };
    render::table(
        &["section", "layer", ">tokens", ">whole", "form", "file"],
        sections.iter().map(row).chain(rows_below),
    )
}
