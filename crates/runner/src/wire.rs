//! The messages between the lead and a pod.
//!
//! A frame is a line of JSON, followed by the byte strings whose lengths it gives. Each end sends a blank line now and
//! then, and takes the link for lost when nothing at all has arrived for too long.

use std::{io, path::PathBuf, time::Duration};

use consort_exec::{Endpoint, JobId, Refusal};
use consort_worktree::Parcel;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use crate::{Command, Ran, Role, Variables};

/// So many blank lines are sent within the time after which silence means a lost link.
const BEATS_IN_A_TIMEOUT: u32 = 5;
/// The most that a pod may send at once, since the lead holds it in memory.
pub(crate) const MAX_BYTES_FROM_POD: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum ToPod {
    /// Always first. The rest stays JSON until the version has been checked.
    Hello {
        version: String,
        opening: serde_json::Value,
    },
    /// With a parcel. It has no answer, since a pod that cannot keep its files in step ends.
    Write,
    /// Undoes what the lead does not have. A new owner's variables also end the last one's processes.
    StartAfresh {
        new_owner: Option<Variables>,
    },
    /// With the file's bytes.
    Lend {
        path: PathBuf,
    },
    /// Comes just before a set-up command, in a pod that may be handed over.
    BeginSetup {
        script: String,
        is_new_owner: bool,
    },
    EndSetup {
        has_succeeded: bool,
    },
    /// Ends what the commands of these agents have left running, or with `None` what any has.
    EndProcesses {
        agents: Option<Vec<String>>,
    },
    Ask {
        id: u64,
        request: Request,
    },
    Stop {
        id: u64,
    },
    /// The lead's word on a connection.
    Admission {
        question: u64,
        refusal: Option<Refusal>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Opening {
    pub role: Role,
    /// The folder for the files, if an image has one.
    pub top: Option<PathBuf>,
    /// From there to the project's root.
    pub prefix: PathBuf,
    pub object_format: String,
    pub is_sandboxed: bool,
    pub accepts_basic_sandbox: bool,
    pub link_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// It is answered once all that came before it is done.
    Top,
    /// Whether the last set-up's results hold for the files as they are.
    IsSetUp,
    Changes,
    Run {
        command: Box<Command>,
        network: Option<NetworkUse>,
        secrets: Vec<Secret>,
    },
    ReadJob {
        job: JobId,
        wait: Option<Duration>,
    },
    StopJob {
        job: JobId,
    },
}

/// A value that the pod has been given already, and that must not be in a command's output.
#[derive(Serialize, Deserialize)]
pub(crate) struct Secret {
    pub value: String,
    pub label: String,
}

/// A [`Network`](consort_exec::Network) without its gate.
#[derive(Serialize, Deserialize)]
pub(crate) struct NetworkUse {
    pub may_wait: bool,
    pub installs: bool,
    pub transparent_ports: Option<Vec<u16>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToLead {
    Answer {
        id: u64,
        answer: Answer,
    },
    Output {
        id: u64,
        text: String,
    },
    /// The command of request `id` wants to connect.
    Admit {
        id: u64,
        question: u64,
        endpoint: Endpoint,
        private: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Top(PathBuf),
    IsSetUp(bool),
    /// With a parcel.
    Changes {
        too_large: Vec<PathBuf>,
    },
    Ran(Box<Ran>),
    Refused(String),
}

pub(crate) type Attachments = Vec<Vec<u8>>;

pub(crate) fn attach(parcel: Parcel) -> Attachments {
    vec![parcel.changed, parcel.confirmed, parcel.pack]
}

pub(crate) fn detach(attachments: Attachments) -> Result<Parcel, crate::Error> {
    let [changed, confirmed, pack] =
        <[Vec<u8>; 3]>::try_from(attachments).map_err(|_| crate::Error::Unexpected)?;
    Ok(Parcel {
        changed,
        confirmed,
        pack,
    })
}

/// The writing half of a stream.
#[derive(Clone)]
pub(crate) struct Sender(mpsc::UnboundedSender<Attachments>);

/// What a [`Sender`] has queued.
pub(crate) struct Outbox(mpsc::UnboundedReceiver<Attachments>);

pub(crate) fn channel() -> (Sender, Outbox) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Sender(sender), Outbox(receiver))
}

impl Sender {
    /// Fails only if the message has no form in JSON. A stream that has ended is noticed by its reader.
    pub fn send(&self, message: &impl Serialize, attachments: Attachments) -> io::Result<()> {
        let lengths: Vec<usize> = attachments.iter().map(Vec::len).collect();
        let mut line = serde_json::to_vec(&(message, lengths))?;
        line.push(b'\n');
        let mut pieces = vec![line];
        pieces.extend(attachments);
        self.0.send(pieces).ok();
        Ok(())
    }
}

impl Outbox {
    /// Returns when the stream fails, or no sender is left.
    pub async fn write_to(
        mut self,
        mut stream: impl AsyncWrite + Unpin,
        link_timeout: Duration,
    ) -> io::Result<()> {
        let pause = link_timeout / BEATS_IN_A_TIMEOUT;
        loop {
            let pieces = match tokio::time::timeout(pause, self.0.recv()).await {
                Ok(Some(pieces)) => pieces,
                Ok(None) => return Ok(()),
                Err(_) => vec![b"\n".to_vec()],
            };
            for piece in pieces {
                stream.write_all(&piece).await?;
            }
            stream.flush().await?;
        }
    }
}

/// The reading half of a stream.
pub(crate) struct Reader<R> {
    pub stream: R,
    pub timeout: Duration,
    /// The largest frame.
    pub max_bytes: usize,
}

impl<R: AsyncBufRead + Unpin> Reader<R> {
    /// The end of the stream is an error like any other.
    pub async fn frame<T: DeserializeOwned>(&mut self) -> io::Result<(T, Attachments)> {
        let mut line = Vec::new();
        while line.is_empty() {
            line = self.line().await?;
        }
        // The parser's own words may quote the line, which can hold a file's text.
        let (message, lengths): (T, Vec<usize>) =
            serde_json::from_slice(&line).map_err(|_| io::Error::other("a line is no message"))?;
        let total = lengths.iter().copied().fold(0, usize::saturating_add);
        self.check_size(total)?;
        let mut attachments = Vec::new();
        for length in lengths {
            let mut bytes = Vec::new();
            while bytes.len() < length {
                let arrived = self.arrived().await?;
                let count = arrived.len().min(length - bytes.len());
                bytes.extend(&arrived[..count]);
                self.stream.consume(count);
            }
            attachments.push(bytes);
        }
        Ok((message, attachments))
    }

    /// The next line, without its line break.
    pub async fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        loop {
            let arrived = self.arrived().await?;
            if let Some(end) = arrived.iter().position(|byte| *byte == b'\n') {
                line.extend(&arrived[..end]);
                self.stream.consume(end + 1);
                return Ok(line);
            }
            line.extend(arrived);
            let count = arrived.len();
            self.stream.consume(count);
            self.check_size(line.len())?;
        }
    }

    fn check_size(&self, bytes: usize) -> io::Result<()> {
        if bytes > self.max_bytes {
            let limit = self.max_bytes >> 20;
            return Err(io::Error::other(format!("a message is over {limit} MiB")));
        }
        Ok(())
    }

    async fn arrived(&mut self) -> io::Result<&[u8]> {
        let seconds = self.timeout.as_secs();
        match tokio::time::timeout(self.timeout, self.stream.fill_buf()).await {
            Ok(Ok([])) => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the stream ended",
            )),
            Ok(result) => result,
            Err(_) => Err(io::Error::new(
                io::ErrorKind::TimedOut,
                format!("nothing arrived for {seconds} s"),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reader(bytes: &[u8]) -> Reader<&[u8]> {
        Reader {
            stream: bytes,
            timeout: Duration::from_secs(60),
            max_bytes: 1 << 20,
        }
    }

    #[tokio::test]
    async fn a_frame_carries_any_bytes_between_beats() {
        let attachments = vec![b"\n\0\xff".to_vec(), Vec::new()];
        let (sender, outbox) = channel();
        sender.send(&"a\nb", attachments.clone()).unwrap();
        drop(sender);
        let mut bytes = b"\n\n".to_vec();
        let minute = Duration::from_secs(60);
        outbox.write_to(&mut bytes, minute).await.unwrap();

        let frame: (String, _) = reader(&bytes).frame().await.unwrap();

        assert_eq!(frame, ("a\nb".to_owned(), attachments));
    }

    #[tokio::test]
    async fn a_frame_that_is_cut_short_or_too_large_is_an_error() {
        for (bytes, expected) in [
            (&b"[1,[5]]\nabc"[..], "the stream ended"),
            (&b"[1,[1000000,1000000]]\n"[..], "a message is over 1 MiB"),
            (&b"Welcome!\n"[..], "a line is no message"),
        ] {
            let error = reader(bytes).frame::<u8>().await.unwrap_err();
            assert_eq!(error.to_string(), expected);
        }
    }
}
