//! Responses that the provider works on without a connection.

use std::sync::atomic::{AtomicUsize, Ordering};

use forge_testkit::{client, eventually, talk};
use serde_json::{Value, json};

use crate::{Rig, assert_usd};

/// 30,000 tokens in and 8,000 out.
const USD: f64 = 0.14;

fn response(status: &str) -> Value {
    let usage = (status == "completed").then(|| json!({"input_tokens": 30_000, "output_tokens": 8000}));
    json!({"id": "resp_1", "model": talk::SOL, "background": true, "status": status, "usage": usage})
}

/// The second poll finds the response done. A stream breaks off after its first event.
fn started(stream: bool) -> Rig {
    let polls = AtomicUsize::new(0);
    let rig = Rig::with(move |request, out| {
        let status = match request.path() {
            "/v1/responses" if stream => {
                out.start_stream();
                out.chunk(&format!(
                    "data: {}\n\n",
                    json!({"type": "response.created", "response": response("queued")})
                ));
                return;
            }
            "/v1/responses" => "queued",
            path if path.ends_with("/cancel") => "cancelled",
            _ if polls.fetch_add(1, Ordering::Relaxed) == 0 => "in_progress",
            _ => "completed",
        };
        out.whole(200, "", response(status).to_string());
    });
    let request =
        json!({"model": talk::SOL, "input": "Think it over. ".repeat(500), "background": true, "stream": stream});
    client::call(&rig.url, &request, &[]).rest();
    rig
}

fn poll(rig: &Rig, id: &str) -> Value {
    client::send("GET", &format!("{}/v1/responses/{id}", rig.url), &[], b"").json()["status"].take()
}

#[test]
fn it_keeps_its_reservation_until_a_poll_finds_it_done_and_is_booked_once() {
    for stream in [false, true] {
        let rig = started(stream);
        assert_eq!(poll(&rig, "resp_1"), "in_progress");
        assert!(rig.spent() == 0.0 && rig.reserved() > 0.0);
        for id in ["resp_1", "resp_1", "resp_of_another_program"] {
            assert_eq!(poll(&rig, id), "completed");
            assert_usd(rig.spent(), USD);
        }
        assert_eq!(
            (rig.reserved(), &rig.total()["calls"], &rig.total()["estimated_usd"]),
            (0.0, &json!(1), &json!(0.0))
        );
    }
}

#[test]
fn after_a_crash_its_prompt_is_booked_and_a_poll_books_the_rest() {
    let rig = started(false);
    rig.restart_after_kill();
    assert!(rig.spent() > 0.0 && rig.spent() < 0.01);
    for _ in 0..3 {
        poll(&rig, "resp_1");
    }
    rig.restart_after_kill();
    poll(&rig, "resp_1");
    assert_usd(rig.spent(), USD);
}

#[test]
fn one_that_is_cancelled_is_booked_at_its_prompt() {
    let rig = started(false);
    client::send("POST", &format!("{}/v1/responses/resp_1/cancel", rig.url), &[], b"").text();
    eventually("the reservation to end", || rig.reserved() == 0.0);
    assert!(rig.spent() > 0.0 && rig.spent() < 0.01);
}
