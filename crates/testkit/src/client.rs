//! An HTTP client that sends exactly what it is told, and shows each chunk as it comes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub use crate::PATIENCE;
use crate::talk;

/// A request's or a response's first line and headers.
#[derive(Clone, Debug)]
pub struct Head {
    pub line: Vec<String>,
    headers: Vec<(String, String)>,
}

impl Head {
    pub fn read(from: &mut impl BufRead) -> Option<Self> {
        let mut lines = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next()?.split(' ').map(String::from).collect();
        let pair = |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        Some(Self { line, headers: lines.filter_map(pair).collect() })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn length(&self) -> Option<usize> {
        self.header("content-length")?.parse().ok()
    }
}

/// Dropping it hangs up.
pub struct Reply {
    pub status: u16,
    pub head: Head,
    stream: BufReader<TcpStream>,
    ended: bool,
}

/// Posts a model request to the path of its format.
pub fn call(base: &str, request: &Value, headers: &[(&str, &str)]) -> Reply {
    send("POST", &format!("{base}{}", talk::path_of(request)), headers, request.to_string().as_bytes())
}

pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    Reply::read(start(method, url, headers, body)).expect("a response")
}

/// The status and body of a POST, or `None` if no gateway listens or it dies meanwhile.
pub fn try_post(url: &str, headers: &[(&str, &str)], request: &Value) -> Option<(u16, String)> {
    let mut reply = Reply::read(try_start("POST", url, headers, request.to_string().as_bytes()).ok()?)?;
    let (body, whole) = reply.rest();
    whole.then(|| (reply.status, String::from_utf8_lossy(&body).into_owned()))
}

/// Sends a request without waiting for its response. `headers` may replace `host` and `content-length`.
pub fn start(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> TcpStream {
    try_start(method, url, headers, body).expect("the gateway listens")
}

fn try_start(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> io::Result<TcpStream> {
    let (host, path) = url.strip_prefix("http://").and_then(|rest| rest.split_once('/')).expect("a URL with a path");
    let length = body.len().to_string();
    let defaults = [("host", host), ("content-length", &length)];
    let defaults = defaults.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let lines: String = defaults.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = TcpStream::connect(host)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&[format!("{method} /{path} HTTP/1.1\r\n{lines}\r\n").as_bytes(), body].concat())?;
    Ok(stream)
}

impl Reply {
    /// `None` if the connection closes first.
    pub fn read(stream: TcpStream) -> Option<Self> {
        let mut stream = BufReader::new(stream);
        let head = Head::read(&mut stream)?;
        Some(Self { status: head.line[1].parse().unwrap(), head, stream, ended: false })
    }

    /// The next chunk, `None` at the body's proper end, or an error if it is cut short.
    pub fn chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.ended {
            return Ok(None);
        }
        let (size, line_end) = match self.head.length() {
            Some(length) => (length, 0),
            None => {
                let mut line = String::new();
                self.stream.read_line(&mut line)?;
                (usize::from_str_radix(line.trim(), 16).map_err(io::Error::other)?, 2)
            }
        };
        let mut chunk = vec![0; size + line_end];
        self.stream.read_exact(&mut chunk)?;
        chunk.truncate(size);
        self.ended = line_end == 0 || size == 0;
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    /// The body, and whether it came to its proper end.
    pub fn rest(&mut self) -> (Vec<u8>, bool) {
        let mut body = Vec::new();
        loop {
            match self.chunk() {
                Ok(Some(chunk)) => body.extend(chunk),
                end => return (body, end.is_ok()),
            }
        }
    }

    #[track_caller]
    pub fn text(&mut self) -> String {
        let (body, whole) = self.rest();
        assert!(whole, "the body was cut short");
        String::from_utf8(body).unwrap()
    }

    #[track_caller]
    pub fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// Reads until this much has come.
    pub fn take(&mut self, bytes: usize) -> String {
        let mut body = Vec::new();
        while body.len() < bytes {
            body.extend(self.chunk().unwrap().expect("more of the body"));
        }
        String::from_utf8(body).unwrap()
    }
}
