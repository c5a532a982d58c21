//! An HTTP client that takes little from the cores which it shares with the servers.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    figures::{Samples, ms},
    shop::KEY,
};

pub(crate) struct Connection {
    port: u16,
    stream: BufReader<TcpStream>,
    /// Each ends in CRLF.
    pub(crate) headers: String,
    for_one_request: String,
    line: String,
}

impl Connection {
    pub(crate) async fn to(port: u16) -> Self {
        let stream = connect(port).await;
        let headers = format!(
            "host: 127.0.0.1:{port}\r\nauthorization: Bearer {KEY}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\nmcp-protocol-version: 2025-11-25\r\n"
        );
        Self { port, stream, headers, for_one_request: String::new(), line: String::new() }
    }

    pub(crate) fn with(&mut self, header: &str) -> &mut Self {
        self.for_one_request = format!("{header}\r\n");
        self
    }

    /// `request` is such as `GET /runs`. It returns the status and the body.
    pub(crate) async fn ask(&mut self, request: &str, body: &str) -> (u16, String) {
        let own = std::mem::take(&mut self.for_one_request);
        let request = format!(
            "{request} HTTP/1.1\r\n{}{own}content-length: {}\r\n\r\n{body}",
            self.headers,
            body.len()
        );
        self.stream.write_all(request.as_bytes()).await.unwrap();
        let (status, mut length, mut body) =
            (self.read_line().await[9..12].parse().unwrap(), None, Vec::new());
        let mut is_closing = false;
        while let Some((name, value)) = self.read_line().await.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.parse().ok();
            }
            is_closing |= (name, value) == ("connection", "close");
        }
        match length {
            Some(length) => self.read_into(&mut body, length).await,
            None => while self.read_chunk(&mut body).await > 0 {},
        }
        // Ambit closes the connection of a tenant that is over its share of open requests.
        if is_closing {
            self.stream = connect(self.port).await;
        }
        (status, String::from_utf8(body).unwrap())
    }

    /// The reply must hold `wanted`.
    pub(crate) async fn expect(&mut self, request: &str, body: &str, wanted: &str) -> String {
        let (status, reply) = self.ask(request, body).await;
        assert!(status < 300 && reply.contains(wanted), "{status} without {wanted}: {reply}");
        reply
    }

    async fn read_line(&mut self) -> &str {
        self.line.clear();
        assert!(self.stream.read_line(&mut self.line).await.unwrap() > 0, "the server hung up");
        self.line.trim_end()
    }

    async fn read_chunk(&mut self, body: &mut Vec<u8>) -> u64 {
        let length = u64::from_str_radix(self.read_line().await, 16).unwrap();
        self.read_into(body, length).await;
        self.read_line().await;
        length
    }

    async fn read_into(&mut self, body: &mut Vec<u8>, length: u64) {
        (&mut self.stream).take(length).read_to_end(body).await.unwrap();
    }
}

async fn connect(port: u16) -> BufReader<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    BufReader::new(stream)
}

#[derive(Clone, Copy)]
pub(crate) enum Until {
    Time(Duration),
    Count(usize),
}

pub(crate) struct Load {
    pub(crate) a_second: f64,
    pub(crate) ms: Samples,
}

/// Each connection does `work` again as soon as it is done, with a number that no other has had.
pub(crate) fn load(
    port: u16,
    connections: usize,
    until: Until,
    work: impl AsyncFn(&mut Connection, usize),
) -> Load {
    block_on(async {
        let connections = join_all((0..connections).map(|_| Connection::to(port))).await;
        let (began, begun, times) = (Instant::now(), Cell::new(0), RefCell::new(Vec::new()));
        let goes_on = || match until {
            Until::Time(time) => began.elapsed() < time,
            Until::Count(count) => begun.get() < count,
        };
        let keep_working = async |mut connection| {
            while goes_on() {
                let sent = Instant::now();
                work(&mut connection, begun.replace(begun.get() + 1)).await;
                times.borrow_mut().push(ms(sent.elapsed()));
            }
        };
        join_all(connections.into_iter().map(keep_working)).await;
        Load {
            a_second: begun.get() as f64 / began.elapsed().as_secs_f64(),
            ms: times.take().into_iter().collect(),
        }
    })
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
