//! How long a routing decision takes: over the socket, and as a whole `forgectl` process.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use forge_api::v1::RouteRequest;
use forge_api::v1::routing_client::RoutingClient;
use forge_testkit::{Sandbox, sandbox};

const TASK: &str = "M001/S02/T03";
const MODEL: &str = "claude-opus-5-6";
const CALLS: usize = 10_000;
const PROCESSES: usize = 300;
/// Enough outcomes to fill the pattern's window.
const EARLIER_RUNS: usize = 50;
const CALL_P99_LIMIT: Duration = Duration::from_millis(1);
const PROCESS_MEDIAN_LIMIT: Duration = Duration::from_millis(10);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let forge = sandbox!();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop/.sf");
    assert!(forge.program("cp").arg("-R").arg(example).arg(".").status().expect("cp runs").success());
    for _ in 0..EARLIER_RUNS {
        forge.ok(&["start", "execute-task", TASK, "--model", MODEL]);
        forge.ok(&["finish", "--ok", "--cost", "0.01"]);
    }
    let (_, call_p99) = summarise("Route over the socket", over_the_socket(&forge).await);
    let (process_median, _) = summarise("forgectl route", as_a_process(&forge));
    ExitCode::from(u8::from(call_p99 > CALL_P99_LIMIT || process_median > PROCESS_MEDIAN_LIMIT))
}

async fn over_the_socket(forge: &Sandbox) -> Vec<Duration> {
    let mut client = RoutingClient::new(forge.channel().await);
    let (unit_type, unit_id, model) = ("execute-task".into(), TASK.into(), Some(MODEL.into()));
    let request = RouteRequest {
        scope: forge.scope(),
        unit_type,
        unit_id,
        model,
        checked: true,
        effort: Some("max".into()),
        ..Default::default()
    };
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let started = Instant::now();
        client.route(request.clone()).await.expect("a decision");
        times.push(started.elapsed());
    }
    times
}

fn as_a_process(forge: &Sandbox) -> Vec<Duration> {
    let mut command = forge.command(&["route", "execute-task", TASK, "--model", MODEL]);
    command.stdout(Stdio::null());
    let time = |_| {
        let started = Instant::now();
        assert!(command.status().expect("forgectl runs").success());
        started.elapsed()
    };
    (0..PROCESSES).map(time).collect()
}

/// Prints and returns the median and the 99th percentile.
fn summarise(name: &str, mut times: Vec<Duration>) -> (Duration, Duration) {
    times.sort();
    let (median, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!("{name}: median {median:.2?}, p99 {p99:.2?}, over {} calls", times.len());
    (median, p99)
}
