//! A loopback provider whose every answer costs the same.

use std::convert::Infallible;

use bytes::Bytes;
use forge_testkit::Sandbox;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// 1,000 input tokens of claude-sonnet-4-6.
pub const CALL_USD: f64 = 0.003;
const REQUEST: &str = r#"{"model":"claude-sonnet-4-6","max_tokens":9,"messages":[{"role":"user","content":"hi"}]}"#;
const ANSWER: &str =
    r#"{"type":"message","model":"claude-sonnet-4-6","usage":{"input_tokens":1000,"output_tokens":0}}"#;

/// A client of the sandbox's gateway, in front of a new provider.
#[derive(Clone)]
pub struct Agent {
    client: reqwest::Client,
    url: String,
}

impl Agent {
    pub async fn new(forge: &Sandbox, session: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let answer = |request: http::Request<hyper::body::Incoming>| async {
                let _ = request.into_body().collect().await;
                let response = http::Response::builder().header("content-type", "application/json");
                Ok::<_, Infallible>(response.body(Full::new(Bytes::from(ANSWER))).unwrap())
            };
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)),
                );
            }
        });
        let gateway = forge.json(&["--session", session, "gateway", "--anthropic", &upstream, "--openai", &upstream]);
        #[allow(deprecated, reason = "it is the one provider that is built in")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { client, url: format!("{}/v1/messages", gateway["url"].as_str().unwrap()) }
    }

    /// The status and the body.
    pub async fn call(&self) -> reqwest::Result<(u16, String)> {
        let response = self.client.post(&self.url).header("x-api-key", "dummy").body(REQUEST).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }
}
