//! `anchor show` and `anchor write`.

use crate::prelude::*;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a milestone's anchors, those that reach a slice or task, or the whole project's
    Show {
        /// Such as M001 or M001/S01, a phase such as plan-slice, or both
        #[arg(value_name = "ID|PHASE", num_args = 0..=2)]
        filters: Vec<String>,
    },
    /// Write a phase's anchor from its artifact; `finish --ok` does this too
    Write {
        /// research-milestone, plan-milestone, research-slice or plan-slice
        phase: String,
        /// Such as M001 or M001/S01
        id: String,
        #[command(flatten)]
        fields: Option<AnchorFields>,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "The anchor of a research or planning unit (by default from its artifact)")]
pub struct AnchorFields {
    /// What the phase set out to do
    #[arg(long, value_name = "TEXT")]
    intent: Option<String>,
    /// A decision that later phases must keep; may be repeated
    #[arg(long = "decision", value_name = "TEXT")]
    decisions: Vec<String>,
    /// Something that stands in the way; may be repeated
    #[arg(long = "blocker", value_name = "TEXT")]
    blockers: Vec<String>,
    /// What to do next; may be repeated
    #[arg(long = "next-step", value_name = "TEXT")]
    next_steps: Vec<String>,
}

impl From<AnchorFields> for Handoff {
    fn from(AnchorFields { intent, decisions, blockers, next_steps }: AnchorFields) -> Self {
        Self { intent: intent.unwrap_or_default(), decisions, blockers, next_steps }
    }
}

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    let (mut client, scope) = (cx.prompts().await?, cx.scope());
    match command {
        Command::Show { filters } => {
            let (ids, phases): (Vec<_>, Vec<_>) =
                filters.into_iter().partition(|it| it.contains(|c: char| c.is_ascii_digit()));
            let request = ListAnchorsRequest { scope, unit_id: ids.join("/"), phase: phases.join(" ") };
            let found = client.list_anchors(request).await?.into_inner();
            render::warn_all(&found.warnings);
            let none =
                "No anchors. One is written when a research or planning unit succeeds, or by `forgectl anchor write`.";
            cx.show(&found, |it| {
                if it.anchors.is_empty() { none.into() } else { render::paragraphs(it.anchors.iter().map(describe)) }
            })
        }
        Command::Write { phase, id, fields } => {
            let request = WriteAnchorRequest { scope, phase, unit_id: id, handoff: fields.map(Into::into) };
            cx.show(client.write_anchor(request).await?.get_ref(), describe)
        }
    }
}

fn describe(anchor: &Anchor) -> String {
    let slice = anchor.slice_id.as_ref().map(|slice| format!("/{slice}")).unwrap_or_default();
    let title = paint(BOLD, format!("{} {}{slice}", anchor.phase, anchor.milestone_id));
    let lists = [("decision", &anchor.decisions), ("blocker", &anchor.blockers), ("next step", &anchor.next_steps)];
    let items = lists.into_iter().flat_map(|(label, items)| items.iter().map(move |item| (label, plain(item))));
    let fields = render::fields([("intent", plain(&anchor.intent))].into_iter().chain(items));
    format!("{title}  {}\n{fields}", paint(DIM, &anchor.path))
}
