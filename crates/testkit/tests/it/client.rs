//! A minimal HTTP client.

use std::io::{Read, Write};
use std::net::TcpStream;

use consort_testkit::{Flavor, Provider};
use serde_json::Value;

#[derive(Clone)]
pub struct Http {
    pub flavor: Flavor,
    pub method: &'static str,
    /// What follows the flavor's base URL.
    pub endpoint: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Http {
    pub fn new(flavor: Flavor, method: &'static str, endpoint: &str, body: Value) -> Self {
        let key = flavor.key().to_owned();
        let headers = match flavor {
            Flavor::Anthropic => vec![
                ("x-api-key", key),
                ("anthropic-version", "2023-06-01".to_owned()),
            ],
            Flavor::Gemini => vec![("x-goog-api-key", key)],
            _ => vec![("authorization", format!("Bearer {key}"))],
        };
        Self {
            flavor,
            method,
            endpoint: endpoint.to_owned(),
            headers,
            body,
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|(existing, _)| *existing != name);
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Sets the value at a JSON pointer. Null removes it, and the index `-` appends.
    pub fn set(mut self, pointer: &str, value: Value) -> Self {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match (
            self.body
                .pointer_mut(parent)
                .unwrap_or_else(|| panic!("no {parent}")),
            value,
        ) {
            (Value::Object(fields), Value::Null) => drop(fields.shift_remove(key).expect(pointer)),
            (Value::Object(fields), value) => drop(fields.insert(key.to_owned(), value)),
            (Value::Array(items), value) if key == "-" => items.push(value),
            (Value::Array(items), Value::Null) => drop(items.remove(key.parse().unwrap())),
            (Value::Array(items), value) => items[key.parse::<usize>().unwrap()] = value,
            _ => panic!("{parent} holds nothing"),
        }
        self
    }

    pub fn get(&self, pointer: &str) -> Value {
        self.body.pointer(pointer).expect(pointer).clone()
    }

    /// Replaces text throughout the body and the endpoint.
    pub fn replace(mut self, from: &str, to: &str) -> Self {
        let body = self.body.to_string();
        assert!(
            body.contains(from) || self.endpoint.contains(from),
            "no {from}"
        );
        self.body = serde_json::from_str(&body.replace(from, to)).unwrap();
        self.endpoint = self.endpoint.replace(from, to);
        self
    }

    pub fn model(self, name: &str) -> Self {
        let current = self.body["model"]
            .as_str()
            .unwrap_or(self.flavor.wire_model())
            .to_owned();
        self.replace(&current, name)
    }

    pub fn write(&self, provider: &Provider, socket: &mut TcpStream, version: &str) {
        let base = provider
            .base_url(self.flavor)
            .replace(&format!("http://{}", provider.address()), "");
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let Self {
            method, endpoint, ..
        } = self;
        let body = self.body.to_string();
        let head = format!(
            "{method} {base}{endpoint} HTTP/{version}\r\nhost: test\r\n{headers}content-length: {}",
            body.len()
        );
        socket
            .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
    }

    pub fn open(&self, provider: &Provider, version: &str) -> TcpStream {
        let mut socket = TcpStream::connect(provider.address()).unwrap();
        self.write(provider, &mut socket, version);
        socket
    }

    /// Uses HTTP/1.0, where the body is not chunked and ends with the connection.
    pub fn send(&self, provider: &Provider) -> Answer {
        let text = std::io::read_to_string(self.open(provider, "1.0")).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{}", self.body);
        let payloads = self
            .body
            .lines()
            .filter_map(|line| line.strip_prefix("data: "));
        payloads
            .filter(|payload| *payload != "[DONE]")
            .map(|payload| serde_json::from_str(payload).unwrap())
            .collect()
    }

    /// The value at `pointer` in each event that has one.
    pub fn all(&self, pointer: &str) -> Vec<Value> {
        self.events()
            .iter()
            .filter_map(|event| event.pointer(pointer))
            .filter(|value| !value.is_null())
            .cloned()
            .collect()
    }

    pub fn last(&self, pointer: &str) -> Value {
        self.all(pointer).pop().unwrap_or_default()
    }
}

pub fn read_until(socket: &mut TcpStream, needle: &str) {
    let mut seen = Vec::new();
    while !seen.ends_with(needle.as_bytes()) {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        seen.push(byte[0]);
    }
}
