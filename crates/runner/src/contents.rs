//! Bringing a pod in step with a copy: its files, and its set-up.

use std::{io::Read, path::Path};

use consort_common::lock;
use consort_exec::Status;
use consort_worktree::{Mirror, Received};

use crate::{
    Caller, Command, CopySettings, Error, FailedSetup, Lease, RemoteCopy, Role, Setup, Unwatched,
    blocking,
    pod::Pod,
    wire::{self, Answer, Request, ToPod},
};

/// What the lead knows a pod to hold.
#[derive(Default)]
pub(crate) struct Contents {
    pub owner: Option<u64>,
    /// The git tree of its repository's one commit.
    base: Option<String>,
    /// The git tree that both sides agree on.
    tree: Option<String>,
    /// The set-up that it has last run with success.
    setup: Option<Setup>,
    /// The set-up that has failed for this owner.
    pub failed_setup: Option<FailedSetup>,
}

impl RemoteCopy {
    pub(crate) async fn prepare(
        &self,
        lease: &Lease<'_>,
        contents: &mut Contents,
        caller: &dyn Caller,
    ) -> Result<(), Error> {
        let pod = lease.pod();
        let source = self.source.clone();
        let (base, tree) = blocking(move || source.base_and_tree()).await?;
        let is_new_owner = contents.owner != Some(self.owner);
        if !is_new_owner && contents.base.as_ref() == Some(&base) {
            self.send(pod, contents, tree, Received::default()).await?;
            return Ok(());
        }

        // Until this has come to its end, the pod is nobody's, and whoever gets it starts it afresh.
        contents.owner = None;
        let mut first_transfer = None;
        if contents.tree.is_none() {
            first_transfer = Some(self.pool.first_transfers.acquire().await);
        }
        self.send(pod, contents, base.clone(), Received::default())
            .await?;
        self.start_afresh(pod, is_new_owner).await?;
        self.send(pod, contents, tree, Received::default()).await?;
        let unwatched = Unwatched::default();
        let waiting = pod.link.ask(Request::Top, None, &unwatched);
        let arrived = caller.stop().run_until_cancelled(waiting).await;
        arrived.ok_or(Error::Stopped)??;
        drop(first_transfer);

        contents.failed_setup = self.set_up(lease, contents, is_new_owner, caller).await?;
        contents.base = Some(base);
        contents.owner = Some(self.owner);
        Ok(())
    }

    /// Tells the pod what has become of its changes, which have been `received`.
    pub(crate) async fn catch_up(
        &self,
        pod: &Pod,
        contents: &mut Contents,
        received: Received,
    ) -> Result<(), Error> {
        let source = self.source.clone();
        let paths = Vec::from_iter(received.paths().cloned());
        let tree = blocking(move || source.tree_with(&paths)).await?;
        self.send(pod, contents, tree, received).await
    }

    async fn send(
        &self,
        pod: &Pod,
        contents: &mut Contents,
        tree: String,
        received: Received,
    ) -> Result<(), Error> {
        if contents.tree.as_ref() == Some(&tree) {
            return Ok(());
        }
        let source = self.source.clone();
        let from = contents.tree.clone();
        let to = tree.clone();
        let packing = blocking(move || {
            let CopySettings { trees, secret, .. } = &source.settings;
            let withholds = |path: &Path| secret(&trees.top().join(path));
            Ok(trees.parcel(from.as_deref(), &to, &received, &withholds)?)
        });
        let parcel = packing.await?;
        if !parcel.is_empty() {
            pod.link.tell(&ToPod::Write, wire::attach(parcel))?;
        }
        contents.tree = Some(tree);
        Ok(())
    }

    async fn start_afresh(&self, pod: &Pod, is_new_owner: bool) -> Result<(), Error> {
        let config = &self.pool.config;
        let mut new_owner = None;
        if is_new_owner {
            lock(&pod.jobs).clear();
            pod.link.forget_gates();
            new_owner = Some([&config.named_variables[..], &self.source.settings.env].concat());
        }
        pod.link
            .tell(&ToPod::StartAfresh { new_owner }, Vec::new())?;
        let mut named_texts = Vec::new();
        for (name, value) in &config.named_variables {
            named_texts.push([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat());
        }
        for name in &config.named_files {
            let file = config.root.join(name);
            let reading = blocking(move || {
                let mut bytes = Vec::new();
                let opened = consort_disk::open_plain(&file);
                let read = opened.and_then(|mut opened| opened.read_to_end(&mut bytes));
                read.map_err(Error::local(file))?;
                Ok(bytes)
            });
            let path = self.class.prefix.join(name);
            let content = reading.await?;
            named_texts.push(content.clone());
            pod.link.tell(&ToPod::Lend { path }, vec![content])?;
        }
        *lock(&pod.named_texts) = named_texts;
        Ok(())
    }

    /// Runs the set-up unless the pod has results that hold for these files.
    async fn set_up(
        &self,
        lease: &Lease<'_>,
        contents: &mut Contents,
        is_new_owner: bool,
        caller: &dyn Caller,
    ) -> Result<Option<FailedSetup>, Error> {
        let source = self.source.clone();
        let Some(setup) = blocking(move || source.setup()).await? else {
            return Ok(None);
        };
        let link = &lease.pod().link;
        if contents.setup.as_ref() == Some(&setup)
            && let (Answer::IsSetUp(true), _) = link.ask(Request::IsSetUp, None, caller).await?
        {
            return Ok(None);
        }
        contents.setup = None;
        if setup.needs_approval {
            caller.approve_setup(&setup.script).await?;
        }
        let mut command = Command {
            timeout: Some(setup.timeout),
            confinement: setup.confinement,
            network: caller.setup_network(),
            ..Command::new(&setup.script)
        };
        if self.class.role != Role::Single {
            let script = setup.script.clone();
            command.script = Mirror::watched_setup(&script, &self.class.prefix);
            link.tell(
                &ToPod::BeginSetup {
                    script,
                    is_new_owner,
                },
                Vec::new(),
            )?;
        }
        let outcome = lease.run(command, caller).await?.outcome;
        let has_succeeded = outcome.status == Status::Exited(0);
        link.tell(&ToPod::EndSetup { has_succeeded }, Vec::new())?;
        if outcome.status == Status::Stopped {
            return Err(Error::Stopped);
        }
        if !has_succeeded {
            let script = setup.script;
            return Ok(Some(FailedSetup { script, outcome }));
        }
        contents.setup = Some(setup);
        Ok(None)
    }
}
