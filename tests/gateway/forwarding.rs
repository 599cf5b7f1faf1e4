//! What passes through the gateway, and how.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use forge_testkit::sandbox;
use serde_json::json;

use crate::mock::{self, ANTHROPIC_USD, Latch, Mock};
use crate::talk::{self, LONG};
use crate::{Rig, assert_usd, client};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_request_with_nothing_to_change_arrives_byte_for_byte_with_its_headers() {
    let rig = Rig::new();
    let body =
        br#"{ "model":"claude-sonnet-4-6", "x": 1.0e2, "messages": [{"role":"user","content":"\u00e9 \ud83d"}] }"#;
    let headers = [
        ("x-api-key", "k"),
        ("anthropic-beta", "a,b"),
        ("x-forge-time", "1700000000"),
        ("accept-encoding", "br"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
    ];
    client::send("POST", &format!("{}/v1/messages?beta=true", rig.url), &headers, body).text();

    let got = rig.mock.last();
    assert_eq!((got.path(), &got.body[..]), ("/v1/messages?beta=true", &body[..]));
    let names = ["x-api-key", "anthropic-beta", "accept-encoding", "x-forge-time", "x-hop"];
    assert_eq!(names.map(|name| got.head.header(name)), [Some("k"), Some("a,b"), Some("identity"), None, None]);
    assert_eq!(got.head.header("host"), rig.mock.url.strip_prefix("http://"));
    assert_eq!(rig.last_call()["time"], "2023-11-14T22:13:20Z");
}

#[test]
fn an_unknown_block_is_not_serialised_again_when_others_are_masked() {
    let rig = Rig::new();
    let odd = r#"{ "z":1.10, "type" : "hologram", "a":"\u00e9\/\ud83d", "n":12345678901234567890123 }"#;
    let mut request = talk::messages("a", LONG);
    request["messages"][0]["content"].as_array_mut().unwrap().push(json!("ODD"));
    let body = request.to_string().replace("\"ODD\"", odd);
    client::send("POST", &format!("{}/v1/messages", rig.url), &[], body.as_bytes()).text();
    let got = rig.mock.last().text();
    assert!(got.contains(talk::STUB) && got.contains(odd), "{got}");
}

#[test]
fn each_chunk_reaches_the_client_before_the_next_is_sent() {
    for request in [talk::messages("a", 0), talk::chat("a", 0), talk::responses("a", 0)] {
        let (latch, resume) = (Latch::default(), Latch::default());
        let (first_seen, finish) = (latch.clone(), resume.clone());
        let rig = Rig::with(move |request, out| {
            let events = mock::events(request);
            out.start_stream();
            out.chunk(&events[0]);
            first_seen.wait();
            out.chunk(&events[1]);
            finish.wait();
        });
        let mut reply = client::call(&rig.url, &talk::streamed(request), &[]);
        let events = mock::events(&rig.mock.last());
        assert_eq!(reply.take(events[0].len()), events[0]);
        latch.open();
        assert_eq!(reply.take(events[1].len()), events[1]);
        resume.open();
    }
}

#[test]
fn a_chat_client_sees_the_usage_chunk_only_if_it_asked() {
    let rig = Rig::new();
    let request = talk::streamed(talk::chat("a", 0));
    let text = client::call(&rig.url, &request, &[]).text();
    assert!(!text.contains("usage") && text.ends_with("data: [DONE]\n\n"), "{text}");
    assert_eq!(rig.last_call()["estimated"], false);

    let asking = talk::with(request, "stream_options", json!({"include_usage": true}));
    assert_eq!(client::call(&rig.url, &asking, &[]).text(), mock::events(&rig.mock.last()).concat());
}

#[test]
fn other_paths_pass_through_to_their_provider_unbooked() {
    let rig = Rig::with(|_, out| out.whole(201, "x-upstream: anthropic\r\n", "a"));
    let openai = Mock::start(|_, out| out.whole(200, "x-upstream: openai\r\n", "o"));
    let (anthropic_base, openai_base) = (format!("{}/proxy/", rig.mock.url), format!("{}/v1", openai.url));
    let opened = rig.forge.json(&["gateway", "--anthropic", &anthropic_base, "--openai", &openai_base]);
    let url = |path: &str| format!("{}{path}", opened["url"].as_str().unwrap());

    let body = talk::messages("a", LONG).to_string();
    let mut counted = client::send("POST", &url("/v1/messages/count_tokens"), &[], body.as_bytes());
    assert_eq!((counted.status, counted.text().as_str()), (201, "a"));
    assert_eq!((rig.mock.last().path(), rig.mock.last().text()), ("/proxy/v1/messages/count_tokens", body));
    let upstream = |method, path, headers| client::send(method, &url(path), headers, b"").head;
    assert_eq!(upstream("HEAD", "/api/hello", &[]).header("x-upstream"), Some("anthropic"));
    assert_eq!(upstream("GET", "/v1/models", &[("anthropic-version", "1")]).header("x-upstream"), Some("anthropic"));
    assert_eq!(upstream("GET", "/v1/models?a=b", &[]).header("x-upstream"), Some("openai"));
    assert_eq!((openai.last().path(), openai.last().head.header("transfer-encoding")), ("/v1/models?a=b", None));
    assert_eq!(rig.total()["calls"], 0);
}

#[test]
fn a_websocket_upgrade_gets_426() {
    let rig = Rig::new();
    let headers = [("connection", "Upgrade"), ("upgrade", "websocket")];
    assert_eq!(client::send("GET", &format!("{}/v1/responses", rig.url), &headers, b"").status, 426);
    assert_eq!(rig.mock.count(), 0);
}

#[test]
fn a_compressed_request_is_masked_or_left_as_it_came() {
    let rig = Rig::new();
    let url = format!("{}/v1/messages", rig.url);
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    for (coding, compress) in [("gzip", &gzip as &dyn Fn(&[u8]) -> Vec<u8>), ("zstd", &zstd)] {
        let long = compress(talk::messages(coding, LONG).to_string().as_bytes());
        client::send("POST", &url, &[("content-encoding", coding)], &long).text();
        let got = rig.mock.last();
        assert!(got.head.header("content-encoding").is_none() && !talk::stubs(&got.json()).is_empty());

        let short = compress(talk::messages("short", 0).to_string().as_bytes());
        client::send("POST", &url, &[("content-encoding", coding)], &short).text();
        assert_eq!((rig.mock.last().head.header("content-encoding"), rig.mock.last().body), (Some(coding), short));
    }
}

#[test]
fn a_response_that_is_compressed_anyway_is_relayed_and_read() {
    let compressed = |request: &mock::Request| gzip(mock::reply(request).to_string().as_bytes());
    let rig = Rig::with(move |request, out| out.whole(200, "content-encoding: gzip\r\n", compressed(request)));
    let body = client::call(&rig.url, &talk::messages("a", 0), &[]).rest();
    assert_eq!(body, (compressed(&rig.mock.last()), true));
    assert_usd(rig.spent(), ANTHROPIC_USD);
}

#[test]
fn what_forge_cannot_read_is_forwarded_untouched_and_still_metered() {
    let rig = Rig::new();
    let deep = format!("{{\"messages\":{}", "[".repeat(100_000));
    let bodies: [(&[u8], &str); 4] =
        [(b"{\"messages\": [", "identity"), (b"\xff\xfe", "identity"), (deep.as_bytes(), "identity"), (b"??", "br")];
    for (body, coding) in bodies {
        client::send("POST", &format!("{}/v1/messages", rig.url), &[("content-encoding", coding)], body).text();
        assert_eq!(rig.mock.last().body, body);
    }
    assert_usd(rig.spent(), 4.0 * ANTHROPIC_USD);
    assert!(rig.forge.ok(&["explain"]).contains("Forwarded untouched"));
}

#[test]
fn a_request_past_the_limit_is_refused_before_it_is_read() {
    let rig = Rig::new();
    let url = format!("{}/v1/messages", rig.url);
    let oversized = vec![b' '; (64 << 20) + 1];
    let declared = client::send("POST", &url, &[("content-length", "67108865")], b"{");
    let sent = client::send("POST", &url, &[], &oversized);
    let bomb =
        client::send("POST", &url, &[("content-encoding", "zstd")], &zstd::encode_all(&oversized[..], 1).unwrap());
    for mut reply in [declared, sent, bomb] {
        assert_eq!((reply.status, &reply.json()["error"]["type"]), (413, &json!("request_too_large")));
    }
    assert_eq!(rig.mock.count(), 0);
}

#[test]
fn observing_changes_nothing_and_still_meters() {
    let mut rig = Rig::new();
    let masking = std::mem::take(&mut rig.url);
    rig.url = rig.open(&["--observe"]);
    assert_ne!(rig.url, masking);
    for request in [talk::messages("a", LONG), talk::streamed(talk::chat("a", LONG))] {
        assert_eq!(rig.send(&request).text(), request.to_string());
    }
    let total = rig.total();
    assert!(total["cost_usd"].as_f64().unwrap() > ANTHROPIC_USD && total["estimated_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(total["saved_usd"], 0.0);
}

#[test]
fn a_tls_upstream_works_only_with_a_trusted_certificate() {
    let [(trusted, authority), (stranger, _)] = [(); 2].map(|()| Mock::with_tls(mock::provider));
    let forge = sandbox!();
    forge.write("roots.pem", authority);
    let roots = forge.project().join("roots.pem");
    assert!(forge.command(&["status"]).env("SSL_CERT_FILE", roots).output().unwrap().status.success());
    let call = |mock: &Mock| {
        let opened = forge.json(&["gateway", "--anthropic", &mock.url]);
        client::call(opened["url"].as_str().unwrap(), &talk::streamed(talk::messages("a", 0)), &[])
    };

    let mut refused = call(&stranger);
    assert!(refused.status == 502 && refused.text().contains("certificate") && stranger.count() == 0);
    // macOS takes its roots from the keychain alone.
    if cfg!(not(target_os = "macos")) {
        assert_eq!(call(&trusted).text(), mock::events(&trusted.last()).concat());
        assert_usd(forge.json(&["budget"])["spent_usd"].as_f64().unwrap(), ANTHROPIC_USD);
    }
}

#[test]
fn a_gateway_url_as_the_upstream_books_a_call_once() {
    let mut rig = Rig::new();
    let inner = rig.open(&["--session", "outer"]);
    let opened = rig.forge.json(&["gateway", "--anthropic", &inner, "--openai", &format!("{inner}/v1")]);
    assert_eq!(
        [&opened["anthropic"], &opened["openai"]],
        [&json!(rig.mock.url), &json!(format!("{}/v1", rig.mock.url))]
    );
    rig.url = opened["url"].as_str().unwrap().to_owned();
    rig.send(&talk::messages("a", 0));
    assert_usd(rig.spent(), ANTHROPIC_USD);
}
