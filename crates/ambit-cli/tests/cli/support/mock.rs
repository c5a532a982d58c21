//! An HTTP server that answers with whatever bytes a test says, and remembers what it was sent.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use serde_json::Value;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// Such as `GET /path?query`.
    pub(crate) line: String,
    headers: Vec<String>,
    pub(crate) body: String,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| {
            line.split_once(": ").filter(|(sent, _)| sent.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        })
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut stream = BufReader::new(stream);
        let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next()?.trim_end_matches(" HTTP/1.1").into();
        let mut request = Self { line, headers: lines.collect(), body: String::new() };
        let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
        stream.take(length).read_to_string(&mut request.body).ok()?;
        Some(request)
    }
}

pub(crate) struct Mock {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// `answer` also learns how many requests with that line came before. No bytes is a dropped connection.
    pub(crate) fn start(answer: impl Fn(&Request, usize) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let mock =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mock.requests.clone();
        let serve = move |mut stream: TcpStream| {
            let request = Request::read(&stream)?;
            let earlier = requests.lock().iter().filter(|earlier| earlier.line == request.line).count();
            requests.lock().push(request.clone());
            stream.write_all(&answer(&request, earlier)).ok()
        };
        thread::spawn(move || {
            for (stream, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
                thread::spawn(move || serve(stream));
            }
        });
        mock
    }

    pub(crate) fn peek(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    pub(crate) fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock())
    }

    #[track_caller]
    pub(crate) fn only(&self) -> Request {
        let [only] = self.take().try_into().unwrap();
        only
    }
}

/// Each header ends in CRLF.
pub(crate) fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.as_ref().len()
    );
    [head.as_bytes(), body.as_ref()].concat()
}

pub(crate) fn json_reply(status: u16, body: &Value) -> Vec<u8> {
    reply(status, "content-type: application/json\r\n", body.to_string())
}
