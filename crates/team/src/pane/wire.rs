use std::{ffi::OsString, path::PathBuf};

use consort_engine::{Facts, ToolError, ToolOutput, ToolResult};
use consort_policy::{Access, Confinement, Mode, Rule};
use consort_protocol::{AgentId, Event, Part};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
};

#[derive(Serialize, Deserialize)]
pub(super) enum ToPane {
    Hello(Box<Hello>),
    Call {
        call: u64,
        tool: String,
        input: Value,
        knowledge: Map<String, Value>,
    },
    /// The answer to a call's one open question.
    Answer {
        call: u64,
        answer: Result<Allowed, Option<String>>,
    },
    Stop {
        call: u64,
    },
    Show(Box<Event>),
    Bye,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToLead {
    Call { call: u64, news: News },
    Typed(String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum News {
    Permit(Wish),
    BeginEffect,
    Progress(String),
    Notice(String),
    /// The error is `None` if the call was stopped.
    Done(Result<Box<Output>, Option<String>>),
}

/// All that a pane needs. It holds no key.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub agent: AgentId,
    pub color: String,
    pub root: PathBuf,
    pub project: PathBuf,
    pub outer: Vec<PathBuf>,
    pub env: Vec<(OsString, OsString)>,
    pub home: Option<PathBuf>,
    pub temporary: PathBuf,
    pub state: PathBuf,
    pub cache: PathBuf,
    pub mode: Mode,
    pub scratch: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
}

/// The accesses that a teammate's tools ask for.
#[derive(Serialize, Deserialize)]
pub(super) enum Wish {
    Read(PathBuf),
    Write(PathBuf),
    Command {
        command: String,
        cwd: PathBuf,
        unsandboxed: bool,
    },
    Port(u16),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Allowed {
    Unconfined,
    InProject,
    ReadOnly,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Output {
    value: Value,
    text: String,
    media: Vec<Part>,
    is_error: bool,
    facts: Facts,
}

impl Wish {
    pub fn of(access: &Access) -> Option<Self> {
        Some(match access.clone() {
            Access::Read(path) => Self::Read(path),
            Access::Write(path) => Self::Write(path),
            Access::Command {
                command,
                cwd,
                unsandboxed,
            } => Self::Command {
                command,
                cwd,
                unsandboxed,
            },
            Access::Port(port) => Self::Port(port),
            _ => return None,
        })
    }

    pub fn into_access(self) -> Access {
        match self {
            Self::Read(path) => Access::Read(path),
            Self::Write(path) => Access::Write(path),
            Self::Command {
                command,
                cwd,
                unsandboxed,
            } => Access::Command {
                command,
                cwd,
                unsandboxed,
            },
            Self::Port(port) => Access::Port(port),
        }
    }
}

impl From<Confinement> for Allowed {
    fn from(confinement: Confinement) -> Self {
        match confinement {
            Confinement::None => Self::Unconfined,
            Confinement::Project => Self::InProject,
            Confinement::ReadOnly => Self::ReadOnly,
        }
    }
}

impl From<Allowed> for Confinement {
    fn from(allowed: Allowed) -> Self {
        match allowed {
            Allowed::Unconfined => Self::None,
            Allowed::InProject => Self::Project,
            Allowed::ReadOnly => Self::ReadOnly,
        }
    }
}

impl Output {
    pub fn pack(result: ToolResult) -> Result<Box<Self>, Option<String>> {
        let ToolOutput {
            value,
            text,
            media,
            is_error,
            effects,
        } = result.map_err(pack_error)?;
        Ok(Box::new(Self {
            value,
            text,
            media,
            is_error,
            facts: effects.facts,
        }))
    }

    pub fn unpack(self) -> ToolOutput {
        let mut output = ToolOutput {
            media: self.media,
            is_error: self.is_error,
            ..ToolOutput::new(self.value, self.text)
        };
        output.effects.facts = self.facts;
        output
    }
}

pub(super) fn pack_error(error: ToolError) -> Option<String> {
    if let ToolError::Failed(reason) = error {
        Some(reason)
    } else {
        None
    }
}

pub(super) fn unpack_error(reason: Option<String>) -> ToolError {
    reason.map_or(ToolError::Stopped, ToolError::Failed)
}

/// Turns a byte stream into channels. The receiver ends when the stream does.
pub(super) fn connect<Out, In>(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
) -> (mpsc::UnboundedSender<Out>, mpsc::UnboundedReceiver<In>)
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    let (reader, mut writer) = tokio::io::split(stream);
    let ((sender, mut outgoing), (incoming, receiver)) =
        (mpsc::unbounded_channel::<Out>(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Some(message) = outgoing.recv().await {
            let line = serde_json::to_string(&message).ok()? + "\n";
            writer.write_all(line.as_bytes()).await.ok()?;
        }
        Some(())
    });
    tokio::spawn(async move {
        let mut lines = BufReader::new(reader).lines();
        while let Some(line) = lines.next_line().await.ok()? {
            incoming.send(serde_json::from_str(&line).ok()?).ok()?;
        }
        Some(())
    });
    (sender, receiver)
}
