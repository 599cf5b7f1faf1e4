//! An upstream that misbehaves reaches the client as it would directly, and is booked correctly.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use forge_testkit::eventually;
use serde_json::json;

use crate::client::{self, Reply};
use crate::mock::{self, ANTHROPIC_USD, Latch};
use crate::talk::{self, LONG};
use crate::{Rig, assert_usd};

const OVERLOADED: &str = "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n";

fn start(rig: &Rig) -> std::net::TcpStream {
    let body = talk::streamed(talk::messages("a", 2)).to_string();
    client::start("POST", &format!("{}/v1/messages", rig.url), &[], body.as_bytes())
}

#[test]
fn an_error_keeps_its_status_headers_and_body_and_costs_nothing() {
    const BODY: &str = "{ \"type\":\"error\", \"error\": {\"message\":\"as \\u0069t came\"} }";
    let rig = Rig::with(|request, out| {
        out.whole(
            request.head.header("x-status").unwrap().parse().unwrap(),
            "retry-after: 7\r\nrequest-id: r1\r\n",
            BODY,
        );
    });
    for (sent, status) in ["401", "413", "429", "500", "529"].into_iter().enumerate() {
        let mut reply = client::call(&rig.url, &talk::messages("a", LONG), &[("x-status", status)]);
        assert_eq!((reply.status.to_string(), reply.text()), (status.into(), BODY.into()));
        assert_eq!(["retry-after", "request-id"].map(|name| reply.head.header(name)), [Some("7"), Some("r1")]);
        assert_eq!(rig.mock.count(), sent + 1);
    }
    assert_eq!((rig.spent(), rig.reserved(), rig.total()["saved_usd"].as_f64()), (0.0, 0.0, Some(0.0)));
    assert_eq!((&rig.last_call()["outcome"], &rig.last_call()["status"]), (&json!("failed"), &json!(529)));
}

#[test]
fn a_stalled_call_holds_its_reservation_until_the_client_gives_up() {
    let cancelled = Latch::default();
    let hung_up = cancelled.clone();
    let rig = Rig::with(move |_, out| {
        out.wait_for_hangup();
        hung_up.open();
    });
    let waiting = start(&rig);
    eventually("the request upstream", || rig.mock.count() == 1);
    assert!(rig.reserved() > 0.0 && rig.spent() == 0.0);
    drop(waiting);
    cancelled.wait();
    assert_eq!(rig.last_call()["outcome"], "aborted");
    assert!(rig.reserved() == 0.0 && rig.total()["estimated_usd"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_reset_before_any_response_is_a_reset_and_costs_nothing() {
    let rig = Rig::with(|_, _| {});
    assert!(Reply::read(start(&rig)).is_none());
    assert_eq!((rig.spent(), rig.reserved()), (0.0, 0.0));
}

#[test]
fn a_reset_in_mid_stream_delivers_what_came_and_then_breaks() {
    let rig = Rig::with(|request, out| {
        out.start_stream();
        out.chunk(&(mock::events(request)[..2].concat() + "data: {\"cut"));
    });
    for request in [talk::chat("a", 0), talk::messages("a", 0)] {
        let (body, whole) = client::call(&rig.url, &talk::streamed(request), &[]).rest();
        let sent = mock::events(&rig.mock.last())[..2].concat() + "data: {\"cut";
        assert_eq!((String::from_utf8(body).unwrap(), whole), (sent, false));
    }
    let call = rig.last_call();
    assert_eq!(
        [&call["outcome"], &call["estimated"], &call["usage"]["cache_read"]],
        [&json!("aborted"), &json!(true), &json!(2000)]
    );
    assert_eq!((rig.reserved(), &rig.total()["calls"]), (0.0, &json!(2)));
}

#[test]
fn broken_events_are_relayed_and_do_not_spoil_the_usage() {
    let with_noise = |request: &mock::Request| {
        let mut events = mock::events(request);
        events.insert(1, "data: {not json\n\n: comment\n\nnonsense\r\n\r\ndata: {\"usage\": \"lots\"}\n\n".into());
        events
    };
    let rig = Rig::with(move |request, out| out.stream(&with_noise(request)));
    assert_eq!(Reply::read(start(&rig)).unwrap().text(), with_noise(&rig.mock.last()).concat());
    assert_usd(rig.spent(), ANTHROPIC_USD);
}

#[test]
fn an_error_event_after_a_200_is_billed_only_for_what_was_reported() {
    let at_once = Rig::with(|_, out| out.stream(&[OVERLOADED.into()]));
    assert_eq!(Reply::read(start(&at_once)).unwrap().text(), OVERLOADED);
    assert_eq!((at_once.spent(), &at_once.last_call()["outcome"]), (0.0, &json!("failed")));

    let later = Rig::with(|request, out| out.stream(&[mock::events(request).remove(0), OVERLOADED.into()]));
    assert!(Reply::read(start(&later)).unwrap().text().ends_with(OVERLOADED));
    assert_usd(later.spent(), ANTHROPIC_USD - 49.0 * 15.0 / 1e6);
}

#[test]
fn an_upstream_that_cannot_be_reached_gives_502_with_its_name() {
    let mut rig = Rig::new();
    // It hangs up on every handshake.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = format!("https://{}", closed.local_addr().unwrap());
    std::thread::spawn(move || closed.incoming().for_each(drop));
    rig.url = rig.forge.json(&["gateway", "--anthropic", &upstream])["url"].as_str().unwrap().to_owned();
    let mut reply = Reply::read(start(&rig)).unwrap();
    assert!(reply.status == 502 && reply.text().contains(&upstream));
    assert_eq!((rig.spent(), rig.reserved()), (0.0, 0.0));
}

#[test]
fn a_slow_client_slows_only_its_own_upstream() {
    const FLOOD_BYTES: usize = 256 << 20;
    let (written, cancelled) = (Arc::new(AtomicUsize::new(0)), Latch::default());
    let (count, hung_up) = (Arc::clone(&written), cancelled.clone());
    let rig = Rig::with(move |request, out| {
        if request.json()["stream"] != true {
            return mock::provider(request, out);
        }
        let comment = format!(": {}\n\n", "x".repeat(64 << 10));
        out.start_stream();
        while count.fetch_add(comment.len(), Ordering::Relaxed) < FLOOD_BYTES && out.chunk(&comment) {}
        hung_up.open();
    });
    let never_read = start(&rig);
    let mut before = 0;
    eventually("the flood to back up", || {
        rig.send(&talk::messages("another client", 0));
        let now = written.load(Ordering::Relaxed);
        now > 0 && std::mem::replace(&mut before, now) == now
    });
    rig.send(&talk::messages("another client", 1));
    assert!(written.load(Ordering::Relaxed) < FLOOD_BYTES / 4);
    drop(never_read);
    cancelled.wait();
}
