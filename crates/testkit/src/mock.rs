//! An upstream on loopback that records each request and answers as a test says.

use std::io::{BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::client::{Head, PATIENCE};

/// What [`provider`] bills on `claude-sonnet-4-6`: 100 input, 2,000 read, 200 and 100 written, 50 output.
pub const ANTHROPIC_USD: f64 = (100.0 * 3.0 + 2000.0 * 0.3 + 200.0 * 3.75 + 100.0 * 6.0 + 50.0 * 15.0) / 1e6;
/// What it bills on `gpt-6.1-sol`: 100 input, 2,000 read, 300 written, 50 output.
pub const OPENAI_USD: f64 = (100.0 * 2.0 + 2000.0 * 0.1 + 300.0 * 2.5 + 50.0 * 10.0) / 1e6;

#[derive(Clone, Debug)]
pub struct Request {
    pub head: Head,
    pub body: Vec<u8>,
}

impl Request {
    pub fn path(&self) -> &str {
        &self.head.line[1]
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// The connection closes when the test's function returns, wherever the response has got to.
pub struct Responder(BufReader<Box<dyn Stream>>);

impl Responder {
    pub fn whole(&mut self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        let body = body.as_ref();
        let head =
            format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        self.write(&[head.as_bytes(), body].concat());
    }

    pub fn error(&mut self, status: u16, message: &str) {
        let body = json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
        self.whole(status, "", body.to_string());
    }

    pub fn start_stream(&mut self) {
        self.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
    }

    /// An empty chunk ends the stream. False once the other side has gone.
    pub fn chunk(&mut self, text: &str) -> bool {
        self.write(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())
    }

    pub fn stream(&mut self, events: &[String]) {
        self.start_stream();
        for event in events.iter().map(String::as_str).chain([""]) {
            self.chunk(event);
        }
    }

    pub fn wait_for_hangup(&mut self) {
        let _ = self.0.read(&mut [0]);
    }

    fn write(&mut self, bytes: &[u8]) -> bool {
        self.0.get_mut().write_all(bytes).and_then(|()| self.0.get_mut().flush()).is_ok()
    }
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    pub fn start(answer: impl Fn(&Request, &mut Responder) + Send + Sync + 'static) -> Self {
        Self::serve(None, answer)
    }

    /// Gives one answer to every request.
    pub fn answering(status: u16, body: Value) -> Self {
        Self::start(move |_, out| out.whole(status, "content-type: application/json\r\n", body.to_string()))
    }

    /// With the certificate that a client must trust, in PEM form.
    pub fn with_tls(answer: impl Fn(&Request, &mut Responder) + Send + Sync + 'static) -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "it takes the one provider that is compiled in")]
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
        (Self::serve(Some(config.unwrap()), answer), made.cert.pem())
    }

    fn serve(tls: Option<ServerConfig>, answer: impl Fn(&Request, &mut Responder) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let (seen, answer, tls) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(answer), tls.map(Arc::new));
        let mock = Self { url, seen: Arc::clone(&seen) };
        thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let (seen, answer, tls) = (Arc::clone(&seen), Arc::clone(&answer), tls.clone());
                socket.set_nodelay(true).unwrap();
                thread::spawn(move || {
                    let mut stream = BufReader::<Box<dyn Stream>>::new(match tls {
                        Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
                        None => Box::new(socket),
                    });
                    let Some(head) = Head::read(&mut stream) else { return };
                    let mut request = Request { body: vec![0; head.length().unwrap_or(0)], head };
                    if stream.read_exact(&mut request.body).is_ok() {
                        seen.lock().unwrap().push(request.clone());
                        answer(&request, &mut Responder(stream));
                    }
                });
            }
        });
        mock
    }

    pub fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub fn paths(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|request| request.path().to_owned()).collect()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.seen.lock().unwrap().last().expect("a request upstream").clone()
    }
}

/// Lets one thread wait for another.
#[derive(Clone, Default)]
pub struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    #[track_caller]
    pub fn wait(&self) {
        assert!(*self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |open| !*open).unwrap().0);
    }
}

/// Answers in the API that the path names, with fixed usage. Unless it streams, it shows a Claude login to have a plan.
pub fn provider(request: &Request, out: &mut Responder) {
    let is_plans = request.head.header("authorization").is_some_and(|token| token.contains("sk-ant-oat"));
    let plan = if is_plans { "anthropic-ratelimit-unified-representative-claim: five_hour\r\n" } else { "" };
    if request.json()["stream"] == true {
        out.stream(&events(request));
    } else {
        out.whole(200, &format!("content-type: application/json\r\n{plan}"), reply(request).to_string());
    }
}

pub fn reply(request: &Request) -> Value {
    let details = json!({"cached_tokens": 2000, "cache_write_tokens": 300});
    let usage = match request.path() {
        path if path.contains("/chat") => {
            json!({"prompt_tokens": 2400, "prompt_tokens_details": details, "completion_tokens": 50})
        }
        path if path.contains("/responses") => {
            json!({"input_tokens": 2400, "input_tokens_details": details, "output_tokens": 50})
        }
        _ => json!({
            "input_tokens": 100, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 300, "output_tokens": 50,
            "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 100},
        }),
    };
    json!({"model": request.json()["model"].as_str().unwrap_or("claude-sonnet-4-6"), "usage": usage})
}

/// The second event holds the text.
pub fn events(request: &Request) -> Vec<String> {
    let (whole, text) = (reply(request), "All of the tests pass now, and the change is small.");
    let event = |data: Value| format!("data: {data}\n\n");
    if request.path().contains("/chat") {
        let delta = |delta| event(json!({"choices": [{"index": 0, "delta": delta}]}));
        let asked = request.json()["stream_options"]["include_usage"] == true;
        let usage = asked.then(|| event(json!({"choices": [], "usage": whole["usage"]})));
        let deltas = [delta(json!({"role": "assistant"})), delta(json!({"content": text}))];
        return deltas.into_iter().chain(usage).chain(["data: [DONE]\n\n".into()]).collect();
    }
    if request.path().contains("/responses") {
        return vec![
            event(json!({"type": "response.created", "response": {"usage": null}})),
            event(json!({"type": "response.output_text.delta", "delta": text})),
            event(json!({"type": "response.completed", "response": whole})),
        ];
    }
    let (mut start, mut cumulative) = (whole.clone(), whole["usage"].clone());
    start["usage"]["output_tokens"] = json!(1);
    cumulative.as_object_mut().unwrap().remove("cache_creation");
    vec![
        event(json!({"type": "message_start", "message": start})),
        event(json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})),
        event(json!({"type": "message_delta", "delta": {}, "usage": cumulative})),
        event(json!({"type": "message_stop"})),
    ]
}

/// An Anthropic upstream whose cache holds each request's messages, at two bytes a token, and never expires.
pub fn caching_provider() -> impl Fn(&Request, &mut Responder) {
    let cached = Mutex::new(Vec::<Vec<Value>>::new());
    move |request, out| {
        let (messages, mut cached) = (crate::talk::history(&request.json()), cached.lock().unwrap());
        let tokens = |messages: &[Value]| messages.iter().map(|message| message.to_string().len() / 2).sum::<usize>();
        let hits = cached.iter().filter(|earlier| messages.starts_with(earlier));
        let read = hits.map(|earlier| tokens(earlier)).max().unwrap_or(0);
        let written = tokens(&messages) - read;
        cached.push(messages);
        let usage = json!({
            "input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 40,
        });
        out.whole(200, "", json!({"usage": usage}).to_string());
    }
}
