//! `sync`: sharing the ledger, ceilings and routing history with other machines.

use std::collections::BTreeMap;

use crate::prelude::*;

#[derive(clap::Args)]
#[command(
    after_help = "With no URL it exchanges now, and shows the state. FORGE_SYNC_URL joins for as long as it is set.\n\n\
    Example:\n  forgectl sync postgres://ann@db.example.com/forge --machine laptop"
)]
pub struct Args {
    /// The PostgreSQL database to join; a password may also be in PGPASSWORD or ~/.pgpass
    url: Option<String>,
    /// This machine's name in reports [default: FORGE_MACHINE, else the host's]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Stop sharing; what was sent stays in the database
    #[arg(long, conflicts_with_all = ["url", "machine"])]
    leave: bool,
}

pub async fn run(Args { url, machine, leave }: Args, cx: &Cx) -> Result<ExitCode> {
    let env = forge_api::users_environment().into_iter();
    let env: BTreeMap<_, _> =
        env.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect();
    let variable = |name| env.get(name).filter(|value| !value.trim().is_empty()).cloned();
    let (from_env, url) = (url.is_none(), url.or_else(|| variable("FORGE_SYNC_URL")));
    if url.is_some() && !leave {
        anstream::eprintln!("{}", forge_api::WHAT_IS_SENT);
    }
    let mut client = cx.machines().await?;
    if leave {
        let mut state = client.leave(LeaveRequest {}).await?.into_inner();
        state.warnings.extend(url.map(|_| "FORGE_SYNC_URL is set, so the next daemon joins again; unset it".into()));
        render::warn_all(&state.warnings);
        return cx.show(&state, |_| "This machine shares nothing now. Its ceilings are those in its own files.".into());
    }
    let machine = machine.or_else(|| variable("FORGE_MACHINE"));
    let env = env.into_iter().filter(|(name, _)| name.starts_with("PG") || name == "HOME").collect();
    let request = SyncRequest { scope: cx.scope(), url, env, from_env, machine };
    let mut updates = client.sync(request).await?.into_inner();
    let bar = render::progress("Sending earlier calls {bar:30} {human_pos} of {human_len}, {eta} left");
    while let Some(update) = updates.message().await? {
        if let Some(state) = update.state {
            drop(bar);
            render::warn_all(&state.warnings);
            return cx.show(&state, render_state);
        }
        bar.set_length(update.total_calls);
        bar.set_position(update.sent_calls);
    }
    bail!("forged stopped before all was sent; run `forgectl sync` again")
}

fn render_state(state: &SyncState) -> String {
    if !state.joined {
        return "This machine shares nothing. `forgectl sync URL` joins a PostgreSQL database.".into();
    }
    let alone = "has no git remote, so its ceiling and routing history stay on this machine";
    let fields = vec![
        ("Database", format!("{} (all is sent)", line(&state.database))),
        ("Person", line(&state.person)),
        ("Machine", line(&state.machine)),
        ("Project", line(state.project.as_deref().unwrap_or(alone))),
    ];
    let machines = state.machines.iter().map(|machine| cells![machine.name, local_time(&machine.seen_at)]);
    format!("{}\n{}", render::fields(fields), render::table(&["Your machines", "Last seen"], machines))
}
