//! The far end of a link: it keeps a mirror of the lead's files, and runs commands there.
//!
//! Messages about files are carried out in order, so a command always meets the files that were sent before it.

mod commands;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use commands::{Commands, Questions};
use consort_common::{LogError, lock};
use consort_worktree::{ClaimedFolder, Mirror};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Role, VERSION, Variables, blocking,
    wire::{self, Answer, Attachments, Opening, Reader, Request, Sender, ToLead, ToPod},
};

const TIME_TO_GREET: Duration = Duration::from_secs(60);

/// Serves a lead until its link ends or falls silent, and then ends every process and removes every file.
///
/// It works in a new folder inside `parent`. Commands get this process's environment.
pub async fn serve(
    input: impl AsyncRead + Unpin + Send + 'static,
    output: impl AsyncWrite + Unpin + Send + 'static,
    parent: &Path,
) -> Result<(), Error> {
    let mut reader = Reader {
        stream: BufReader::with_capacity(1 << 16, input),
        timeout: TIME_TO_GREET,
        max_bytes: usize::MAX,
    };
    let (ToPod::Hello { version, opening }, _) = reader.frame().await? else {
        return Err(Error::Unexpected);
    };
    if version != VERSION {
        return Err(Error::OtherVersion(version));
    }
    let opening: Opening = serde_json::from_value(opening).map_err(io::Error::from)?;
    reader.timeout = opening.link_timeout;

    let (sender, outbox) = wire::channel();
    tokio::spawn(outbox.write_to(output, opening.link_timeout));
    let (incoming, mut messages) = mpsc::unbounded_channel();
    // In a task of its own, it goes on reading while files are being written.
    tokio::spawn(async move {
        while let Some(frame) = reader.frame().await.log_error("hear from the lead") {
            if incoming.send(frame).is_err() {
                return;
            }
        }
    });

    let mut server = Server::open(parent, opening, sender).await?;
    let mut result = Ok(());
    while result.is_ok()
        && let Some((message, attachments)) = messages.recv().await
    {
        result = server.handle(message, attachments).await;
    }
    server.end_commands().await;
    result
}

struct Server {
    sender: Sender,
    opening: Arc<Opening>,
    top: PathBuf,
    mirror: Arc<Mutex<Mirror>>,
    /// Those of the present owner.
    commands: Arc<Commands>,
    questions: Arc<Questions>,
    /// What stops each request that is running.
    running: Arc<Mutex<HashMap<u64, CancellationToken>>>,
    folder: ClaimedFolder,
}

impl Server {
    async fn open(parent: &Path, opening: Opening, sender: Sender) -> Result<Self, Error> {
        let parent = parent.to_owned();
        let named_top = opening.top.clone();
        let object_format = opening.object_format.clone();
        let making = blocking(move || {
            let folder = ClaimedFolder::new(&parent, "work-")?;
            let top = named_top.unwrap_or_else(|| folder.path().join("project"));
            let env = std::env::vars_os().collect();
            let mirror = Mirror::new(top.clone(), folder.path().into(), env, &object_format)?;
            Ok((folder, top.canonicalize()?, mirror))
        });
        let (folder, top, mirror) = making.await?;
        let opening = Arc::new(opening);
        let commands = Commands::new(&folder, &top, opening.clone(), Vec::new());
        commands.shell.reap_orphans().await;
        Ok(Self {
            questions: Arc::new(Questions::new(sender.clone())),
            sender,
            opening,
            top,
            mirror: Arc::new(Mutex::new(mirror)),
            commands: Arc::new(commands),
            running: Arc::default(),
            folder,
        })
    }

    async fn handle(&mut self, message: ToPod, attachments: Attachments) -> Result<(), Error> {
        match message {
            ToPod::Hello { .. } => return Err(Error::Unexpected),
            ToPod::Write => {
                let parcel = wire::detach(attachments)?;
                self.with_mirror(move |it| it.write(&parcel)).await?;
            }
            ToPod::StartAfresh { new_owner } => self.start_afresh(new_owner).await?,
            ToPod::Lend { path } => {
                let content = attachments.concat();
                self.with_mirror(move |it| it.lend(path, &content)).await?;
            }
            ToPod::BeginSetup {
                script,
                is_new_owner,
            } => {
                self.with_mirror(move |it| it.begin_setup(script, is_new_owner))
                    .await?;
            }
            ToPod::EndSetup { has_succeeded } => {
                self.with_mirror(move |it| it.end_setup(has_succeeded))
                    .await?;
            }
            ToPod::EndProcesses { agents: None } => self.end_commands().await,
            ToPod::EndProcesses {
                agents: Some(agents),
            } => {
                for agent in agents {
                    self.commands.shell.end_owner(&agent).await;
                }
            }
            ToPod::Ask { id, request } => self.answer(id, request).await?,
            ToPod::Stop { id } => {
                if let Some(stop) = lock(&self.running).get(&id) {
                    stop.cancel();
                }
            }
            ToPod::Admission { question, refusal } => self.questions.answer(question, refusal),
        }
        Ok(())
    }

    async fn start_afresh(&mut self, new_owner: Option<Variables>) -> Result<(), Error> {
        let role = self.opening.role;
        let is_handed_over = new_owner.is_some() && role != Role::Single;
        if let Some(variables) = new_owner {
            self.end_commands().await;
            let commands = Commands::new(&self.folder, &self.top, self.opening.clone(), variables);
            self.commands = Arc::new(commands);
        }
        self.with_mirror(Mirror::start_afresh).await?;
        if is_handed_over {
            // As on the lead's machine, a check gets the build caches of earlier checks.
            self.with_mirror(move |it| it.hand_over(role == Role::Check))
                .await?;
        }
        Ok(std::fs::create_dir_all(
            self.top.join(&self.opening.prefix),
        )?)
    }

    async fn answer(&self, id: u64, request: Request) -> Result<(), Error> {
        let mut attachments = Vec::new();
        let answer = match request {
            Request::Top => Answer::Top(self.top.clone()),
            Request::IsSetUp => Answer::IsSetUp(self.with_mirror(|it| it.is_set_up()).await?),
            Request::Changes => {
                let (parcel, too_large) = self.with_mirror(Mirror::changes).await?;
                attachments = wire::attach(parcel);
                Answer::Changes { too_large }
            }
            Request::Run {
                command,
                network,
                secrets,
            } => {
                let network = network.map(|usage| self.questions.network(id, usage));
                let sender = self.sender.clone();
                let on_output = move |text: &str| {
                    let text = text.to_owned();
                    let sent = sender.send(&ToLead::Output { id, text }, Vec::new());
                    sent.log_error("send a command's output");
                };
                self.spawn(id, move |commands, stop| async move {
                    commands
                        .run(*command, network, secrets, &stop, on_output)
                        .await
                });
                return Ok(());
            }
            Request::ReadJob { job, wait } => {
                self.spawn(id, move |commands, stop| async move {
                    commands.read_job(job, wait, &stop).await
                });
                return Ok(());
            }
            Request::StopJob { job } => {
                self.spawn(id, move |commands, _| async move {
                    commands.stop_job(job).await
                });
                return Ok(());
            }
        };
        Ok(self
            .sender
            .send(&ToLead::Answer { id, answer }, attachments)?)
    }

    /// Answers a request beside the others.
    fn spawn<F>(&self, id: u64, work: impl FnOnce(Arc<Commands>, CancellationToken) -> F)
    where
        F: Future<Output = io::Result<crate::Ran>> + Send + 'static,
    {
        let stop = CancellationToken::new();
        lock(&self.running).insert(id, stop.clone());
        // In a task of its own, a panic becomes an answer, and the lead does not wait for ever.
        let work = tokio::spawn(work(self.commands.clone(), stop));
        let running = self.running.clone();
        let sender = self.sender.clone();
        tokio::spawn(async move {
            let result = work.await.unwrap_or_else(|panic| Err(panic.into()));
            lock(&running).remove(&id);
            let send = |answer| sender.send(&ToLead::Answer { id, answer }, Vec::new());
            if let Err(error) = result.and_then(|ran| send(Answer::Ran(Box::new(ran)))) {
                send(Answer::Refused(error.to_string())).log_error("answer the lead");
            }
        });
    }

    async fn with_mirror<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Mirror) -> consort_worktree::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let mirror = self.mirror.clone();
        blocking(move || Ok(work(&mut lock(&mirror))?)).await
    }

    async fn end_commands(&self) {
        for stop in lock(&self.running).values() {
            stop.cancel();
        }
        self.commands.shell.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lead_of_another_version_is_refused() {
        let hello = br#"[{"Hello":{"version":"0.0.0","opening":"of another shape"}},[]]
"#;
        let folder = tempfile::tempdir().unwrap();

        let served = serve(&hello[..], Vec::new(), folder.path()).await;

        assert!(matches!(served, Err(Error::OtherVersion(lead)) if lead == "0.0.0"));
    }
}
