use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

/// A loopback web server. It lives as long as the test's runtime.
pub struct Site {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

pub fn response(status: u16, header: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let head = format!(
        "HTTP/1.1 {status} X\r\n{header}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

pub fn ok(kind: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    response(200, &format!("content-type: {kind}"), body)
}

pub fn json(value: Value) -> Vec<u8> {
    ok("application/json", value.to_string())
}

pub fn redirect(location: &str) -> Vec<u8> {
    response(302, &format!("location: {location}"), "")
}

impl Site {
    /// Serves each response at its path, whatever the query.
    pub async fn start(routes: impl IntoIterator<Item = (&'static str, Vec<u8>)>) -> Self {
        let routes: Vec<_> = routes.into_iter().collect();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Arc::default(),
        };
        let requests = site.requests.clone();
        tokio::spawn(async move {
            loop {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut request = String::new();
                while stream.read_line(&mut request).await.unwrap() > 2 {}
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                (&mut stream)
                    .take(length.unwrap_or(0))
                    .read_to_string(&mut request)
                    .await
                    .unwrap();
                let path = request.split([' ', '?']).nth(1).unwrap();
                let route = routes.iter().find(|route| route.0 == path);
                let answer = route.map_or_else(
                    || response(404, "content-type: text/plain", "No such page"),
                    |route| route.1.clone(),
                );
                requests.lock().unwrap().push(request);
                // The client leaves when it has had enough.
                stream.write_all(&answer).await.ok();
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The allow rule that names it.
    pub fn rule(&self) -> String {
        format!("WebFetch(domain:127.0.0.1:{})", self.port)
    }

    /// Each request, as it was sent.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
