//! The protocol's framing: JSON behind a `Content-Length` header.
//!
//! Bytes move only inside [`Connection::receive`], which can be dropped at any point without losing any. A server that
//! talks while nobody asks fills its pipe and not consort's memory.

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
};

use crate::Error;

const MAX_HEADER_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The most that a server may send in one check, and the most that may wait for it to read.
const MAX_TRAFFIC_BYTES: usize = 128 << 20;
const READ_BYTES: usize = 64 << 10;

pub(crate) struct Connection {
    input: pipe::Sender,
    output: pipe::Receiver,
    unsent: Vec<u8>,
    received: Vec<u8>,
    /// How much of `received` has been returned already.
    consumed: usize,
    traffic: usize,
}

impl Connection {
    pub fn new(input: pipe::Sender, output: pipe::Receiver) -> Self {
        Self {
            input,
            output,
            unsent: Vec::new(),
            received: Vec::new(),
            consumed: 0,
            traffic: 0,
        }
    }

    pub fn reset_traffic(&mut self) {
        self.traffic = 0;
    }

    /// Queues a message.
    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let header = format!("Content-Length: {}\r\n\r\n", body.len());
        self.unsent.extend(header.as_bytes());
        self.unsent.extend(body.as_bytes());
    }

    /// Writes what is queued while it waits for the next message.
    pub async fn receive(&mut self) -> Result<Value, Error> {
        loop {
            if let Some((message, length)) = parse(&self.received[self.consumed..])? {
                self.consumed += length;
                return Ok(message);
            }
            if self.traffic > MAX_TRAFFIC_BYTES || self.unsent.len() > MAX_TRAFFIC_BYTES {
                return Err(Error::Flood);
            }
            self.received.drain(..self.consumed);
            self.consumed = 0;
            self.received.reserve(READ_BYTES);
            tokio::select! {
                read = self.output.read_buf(&mut self.received) => self.traffic += moved(read)?,
                written = self.input.write(&self.unsent), if !self.unsent.is_empty() => {
                    self.unsent.drain(..moved(written)?);
                }
            }
        }
    }
}

fn moved(result: std::io::Result<usize>) -> Result<usize, Error> {
    match result {
        Ok(0) | Err(_) => Err(Error::Exited(String::new())),
        Ok(count) => Ok(count),
    }
}

/// The message at the start of `bytes` with its whole length, if all of it is there.
fn parse(bytes: &[u8]) -> Result<Option<(Value, usize)>, Error> {
    let head = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    let Some(end) = head.windows(4).position(|it| it == b"\r\n\r\n") else {
        if head.len() == MAX_HEADER_BYTES {
            return Err(Error::Garbled);
        }
        return Ok(None);
    };
    // Other lines are passed over, such as one that a wrapper script prints first.
    let header = String::from_utf8_lossy(&head[..end]).to_ascii_lowercase();
    let length: usize = header
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok())
        .ok_or(Error::Garbled)?;
    if length > MAX_MESSAGE_BYTES {
        return Err(Error::Flood);
    }
    let start = end + 4;
    let Some(body) = bytes.get(start..start + length) else {
        return Ok(None);
    };
    let message = serde_json::from_slice(body).map_err(|_| Error::Garbled)?;
    Ok(Some((message, start + length)))
}
