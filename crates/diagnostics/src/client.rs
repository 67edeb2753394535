//! The client's side of the Language Server Protocol: the handshake, open documents, and requests.

mod errors;
mod symbols;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};
pub(crate) use symbols::Symbol;
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::{
    Diagnostic, Error,
    connection::Connection,
    definition::{Definition, Kind},
    files::FileChange,
};

const METHOD_NOT_FOUND: i64 = -32601;
/// The server dropped the request, because its view of the project changed meanwhile.
const TRY_AGAIN: [i64; 3] = [-32800, -32801, -32802];
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The text of files, by real path.
pub(crate) type Texts = BTreeMap<PathBuf, String>;

pub(crate) struct Client {
    connection: Connection,
    definition: Definition,
    root: PathBuf,
    options: Value,
    capabilities: Value,
    /// Numbers requests and versions of documents.
    counter: i64,
    documents: HashMap<PathBuf, Document>,
    answers_pulls: bool,
    is_loading: bool,
    /// The tokens of the work that the server says it is doing.
    in_progress: HashSet<String>,
    /// When the server last got a document, published errors or told of progress.
    last_activity: Instant,
}

struct Document {
    text: String,
    version: i64,
    /// What the server last published.
    errors: Vec<Diagnostic>,
    /// Whether that was after the latest change to any document.
    is_published: bool,
}

impl Client {
    pub fn new(
        connection: Connection,
        definition: Definition,
        root: &Path,
        options: Value,
    ) -> Self {
        Self {
            connection,
            // It answers before it has loaded the project, as if there were no errors.
            is_loading: definition.kind == Kind::RustAnalyzer,
            definition,
            root: root.to_owned(),
            options,
            capabilities: Value::Null,
            counter: 0,
            documents: HashMap::new(),
            answers_pulls: false,
            in_progress: HashSet::new(),
            last_activity: Instant::now(),
        }
    }

    pub async fn initialize(&mut self) -> Result<(), Error> {
        let params = json!({
            // A server exits if it cannot see this process, and in the sandbox it cannot.
            "processId": null,
            "clientInfo": { "name": "consort" },
            "rootUri": uri(&self.root),
            "workspaceFolders": self.folders(),
            "initializationOptions": self.options,
            "capabilities": {
                "workspace": {
                    "configuration": true,
                    "didChangeWatchedFiles": { "dynamicRegistration": true },
                },
                "textDocument": {
                    "publishDiagnostics": { "versionSupport": true },
                    "diagnostic": { "dynamicRegistration": true },
                    "documentSymbol": { "hierarchicalDocumentSymbolSupport": true },
                },
                "window": { "workDoneProgress": true },
                "experimental": { "serverStatusNotification": true },
            },
        });
        let answer = self.request("initialize", params).await?;
        self.capabilities = answer["capabilities"].clone();
        self.answers_pulls = self.offers("diagnosticProvider");
        self.notify("initialized", json!({}));
        Ok(())
    }

    /// Gets ready for a check.
    pub fn begin(&mut self) {
        self.connection.reset_traffic();
    }

    /// Tells the server what has happened on the disk.
    pub fn announce(&mut self, changes: &[(PathBuf, FileChange)]) {
        if changes.is_empty() {
            return;
        }
        let events: Vec<_> = changes
            .iter()
            .map(|(path, change)| json!({ "uri": uri(path), "type": *change as u8 }))
            .collect();
        self.notify(
            "workspace/didChangeWatchedFiles",
            json!({ "changes": events }),
        );
    }

    /// Makes these the open documents. For any other file, the server goes by the disk.
    pub fn show(&mut self, texts: &Texts) {
        let closed = self.documents.extract_if(|it, _| !texts.contains_key(it));
        for (path, _) in Vec::from_iter(closed) {
            let params = json!({ "textDocument": { "uri": uri(&path) } });
            self.notify("textDocument/didClose", params);
        }
        for (path, text) in texts {
            self.show_one(path, text);
        }
        for document in self.documents.values_mut() {
            document.is_published = false;
        }
        self.last_activity = Instant::now();
    }

    fn show_one(&mut self, path: &Path, text: &str) {
        self.counter += 1;
        let version = self.counter;
        let mut item = json!({ "uri": uri(path), "version": version });
        match self.documents.get_mut(path) {
            Some(document) if document.text == text => {}
            Some(document) => {
                text.clone_into(&mut document.text);
                document.version = version;
                let params = json!({ "textDocument": item, "contentChanges": [{ "text": text }] });
                self.notify("textDocument/didChange", params);
            }
            None => {
                let document = Document {
                    text: text.to_owned(),
                    version,
                    errors: Vec::new(),
                    is_published: false,
                };
                self.documents.insert(path.to_owned(), document);
                item["languageId"] = self.definition.language_of(path).into();
                item["text"] = text.into();
                self.notify("textDocument/didOpen", json!({ "textDocument": item }));
            }
        }
    }

    fn offers(&self, capability: &str) -> bool {
        !matches!(
            self.capabilities[capability],
            Value::Null | Value::Bool(false)
        )
    }

    fn folders(&self) -> Value {
        json!([{ "uri": uri(&self.root), "name": "project" }])
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.connection
            .send(json!({ "method": method, "params": params }));
    }

    async fn request(&mut self, method: &'static str, params: Value) -> Result<Value, Error> {
        loop {
            self.counter += 1;
            let id = self.counter;
            self.connection
                .send(json!({ "id": id, "method": method, "params": params }));
            let mut response = self.response_to(id).await?;

            let error = &response["error"];
            if error.is_null() {
                return Ok(response["result"].take());
            }
            let code = error["code"].as_i64().unwrap_or_default();
            if !TRY_AGAIN.contains(&code) {
                let message = error["message"].as_str().unwrap_or_default().to_owned();
                return Err(Error::Refused { method, message });
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn response_to(&mut self, id: i64) -> Result<Value, Error> {
        loop {
            let message = self.connection.receive().await?;
            if message["method"].is_null() && message["id"] == id {
                return Ok(message);
            }
            self.handle(&message);
        }
    }

    /// Handles one message. Returns false if none comes before the deadline.
    async fn listen_until(&mut self, deadline: Instant) -> Result<bool, Error> {
        let Ok(message) = timeout_at(deadline, self.connection.receive()).await else {
            return Ok(false);
        };
        self.handle(&message?);
        Ok(true)
    }

    async fn listen(&mut self) -> Result<(), Error> {
        let message = self.connection.receive().await?;
        self.handle(&message);
        Ok(())
    }

    fn handle(&mut self, message: &Value) {
        let Some(method) = message["method"].as_str() else {
            return;
        };
        let params = &message["params"];
        let id = &message["id"];
        if id.is_null() {
            self.take_notification(method, params);
            return;
        }
        let response = match self.answer(method, params) {
            Some(result) => json!({ "id": id, "result": result }),
            None => {
                json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "not offered" } })
            }
        };
        self.connection.send(response);
    }

    fn take_notification(&mut self, method: &str, params: &Value) {
        match method {
            "textDocument/publishDiagnostics" => self.take_publication(params),
            "experimental/serverStatus" => self.is_loading = params["quiescent"] == false,
            "$/progress" => {
                let token = params["token"].to_string();
                if params["value"]["kind"] == "end" {
                    self.in_progress.remove(&token);
                } else {
                    self.in_progress.insert(token);
                }
                self.last_activity = Instant::now();
            }
            _ => {}
        }
    }

    /// Returns `None` for what consort does not do for a server, such as editing files.
    fn answer(&mut self, method: &str, params: &Value) -> Option<Value> {
        match method {
            "workspace/configuration" => {
                let items = list(&params["items"]).iter();
                Some(items.map(|item| self.setting(&item["section"])).collect())
            }
            "workspace/workspaceFolders" => Some(self.folders()),
            "client/registerCapability" => {
                let mut added = list(&params["registrations"]).iter();
                self.answers_pulls |= added.any(|it| it["method"] == "textDocument/diagnostic");
                Some(Value::Null)
            }
            "client/unregisterCapability"
            | "window/showMessageRequest"
            | "window/workDoneProgress/create"
            | "workspace/diagnostic/refresh" => Some(Value::Null),
            _ => None,
        }
    }

    /// The options under a dotted name, such as `python.analysis`.
    fn setting(&self, section: &Value) -> Value {
        let mut value = &self.options;
        for key in section.as_str().unwrap_or_default().split_terminator('.') {
            value = &value[key];
        }
        value.clone()
    }
}

fn uri(path: &Path) -> String {
    Url::from_file_path(path)
        .map(String::from)
        .unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_default() as usize
}
