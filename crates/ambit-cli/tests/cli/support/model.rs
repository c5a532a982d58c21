use std::{
    io::{BufReader, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use super::{Project, SPENT, eventually, read_request};

/// An OpenAI-compatible server whose every reply the test gives by hand.
pub(crate) struct Model(TcpListener);

impl Model {
    pub(crate) fn of(project: &Project) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        project.append(&format!(
            "[models.main]\nprovider = 'openai'\nmodel = 'm'\nbase_url = 'http://{}/v1'\n\
             [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']",
            listener.local_addr().unwrap()
        ));
        Self(listener)
    }

    /// The next request's messages, and its stream, on which the head of a reply has gone out.
    pub(crate) fn asked(&self) -> (Vec<Value>, TcpStream) {
        let mut stream = BufReader::new(eventually(|| self.0.accept().ok()).0);
        let body = prompt(str::from_utf8(&read_request(&mut stream).1).unwrap());
        stream
            .get_mut()
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
            .unwrap();
        (body["messages"].as_array().unwrap().clone(), stream.into_inner())
    }

    pub(crate) fn call_for_the_total(&self) {
        let call =
            json!({ "index": 0, "id": "c", "function": { "name": "data_aggregate", "arguments": SPENT } });
        send(&self.asked().1, json!({ "tool_calls": [call] }), Some("tool_calls"));
    }
}

pub(crate) fn send(mut stream: &TcpStream, delta: Value, finish: Option<&str>) {
    write!(stream, "data: {}\n\n", json!({ "choices": [{ "delta": delta, "finish_reason": finish }] }))
        .unwrap();
}

/// A request to a model, without the time of day that follows the person's last message.
pub(crate) fn prompt(body: &str) -> Value {
    let (before, rest) = body.rsplit_once(r"\n\n[Sent at ").unwrap();
    format!("{before}{}", &rest["HH:MM.]".len()..]).parse().unwrap()
}
