//! An MCP client of a few lines, which sees every byte that the server writes.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Command},
};

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    /// 2025-11-25.
    Handshake,
    /// 2026-07-28.
    Stateless,
}

pub struct Mcp {
    pub server: Child,
    replies: BufReader<ChildStdout>,
    revision: Revision,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    last_id: u64,
}

impl Mcp {
    pub fn start(command: &mut Command, revision: Revision) -> Self {
        let mut server = command.spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut mcp = Self { server, replies, revision, greeting: Value::Null, last_id: 0 };
        if revision == Revision::Handshake {
            let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
            mcp.greeting = mcp.request("initialize", hello)["result"].take();
            mcp.write(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string());
        } else {
            mcp.greeting = mcp.request("server/discover", json!({}))["result"].take();
        }
        mcp
    }

    pub fn write(&mut self, line: &str) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == Revision::Stateless {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            });
        }
        self.last_id += 1;
        self.write(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string(),
        );
        self.last_id
    }

    /// Every line that it passes on the way must be JSON-RPC too.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut messages =
            self.replies.by_ref().lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let is_reply = |message: &Value| {
            assert_eq!(message["jsonrpc"], "2.0");
            message["id"] == id
        };
        messages.find(is_reply).expect("the server ended")
    }

    /// The next message, whatever it is.
    pub fn receive(&mut self) -> Value {
        self.replies.by_ref().lines().next().unwrap().unwrap().parse().unwrap()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))["result"].take()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
