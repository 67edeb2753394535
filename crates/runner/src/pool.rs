//! A runner's pods, and who gets which.
//!
//! A copy keeps its pod between commands, with the ignored files and the jobs that it has there. That is only a
//! preference: where there is no room for a new pod, an idle one is handed over or ended. So a worker that waits for the
//! merge queue never keeps a check from running, however few pods there may be.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, Once, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use consort_common::{LogError, lock};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio_util::task::TaskTracker;

use crate::{
    Caller, Error,
    config::{Config, Transport},
    copy::Source,
    pod::{Delay, Pod, Start},
};

/// An idle pod costs money, so it ends after this long.
const LONGEST_IDLE: Duration = Duration::from_secs(10 * 60);
/// A pod with jobs is taken from its owner only after it has had no command for this long.
const PATIENCE_WITH_JOBS: Duration = Duration::from_secs(2 * 60);
/// After ending a pod to make room, a caller gives the runner this long to use it.
const TIME_TO_USE_ROOM: Duration = Duration::from_secs(20);
/// How long a runner that has worked may be out of reach.
const LONGEST_OUTAGE: Duration = Duration::from_secs(5 * 60);
/// How often a caller who waits for a pod looks around.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
/// Pods end by themselves, so closing need not wait for a cluster that has gone.
const TIME_TO_CLOSE: Duration = Duration::from_secs(20);
/// How many first transfers the lead packs and holds in memory at once.
const FIRST_TRANSFERS: usize = 4;

/// What a copy is for. A pod only ever serves one role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// An agent's commands.
    Work,
    /// A check, which must not meet ignored files that an agent has made or altered.
    Check,
    /// One copy alone. Its pod is new and ends with it, and only its own twins and tenants can take its room.
    Single,
}

/// Copies of the same class can use the same pod, one after the other.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Class {
    /// The single copy that this is, or is a twin or a tenant of.
    pub family: Option<u64>,
    pub role: Role,
    pub image: Option<String>,
    pub top: Option<PathBuf>,
    pub prefix: PathBuf,
    pub object_format: &'static str,
}

/// A place other than this machine where commands run. Clones share their pods.
#[derive(Clone)]
pub struct Runner {
    pub(crate) pool: Arc<Pool>,
    pub(crate) tenant: Option<Tenant>,
}

/// The copy that has [lent](crate::RemoteCopy::runner) its runner.
#[derive(Clone)]
pub(crate) struct Tenant {
    pub id: u64,
    pub source: Arc<Source>,
}

pub(crate) struct Pool {
    pub config: Config,
    pub first_transfers: Semaphore,
    entries: Mutex<Vec<Entry>>,
    /// It changes whenever a pod becomes idle.
    idle: watch::Sender<()>,
    places: Arc<Semaphore>,
    starts: Semaphore,
    /// The delays of the pods that are being started.
    starting: Mutex<Vec<watch::Receiver<Option<Delay>>>>,
    /// Those with which a pod has started. `None` is the runner's own.
    proven_images: Mutex<HashSet<Option<String>>>,
    tasks: TaskTracker,
    next_owner: AtomicU64,
    reaper: Once,
}

struct Entry {
    pod: Arc<Pod>,
    class: Class,
    owner: Option<u64>,
    /// How many of the owner's calls are using it.
    users: usize,
    last_used: Instant,
}

impl Entry {
    fn can_be_taken(&self) -> bool {
        let has_jobs = self.owner.is_some() && !lock(&self.pod.jobs).is_empty();
        self.users == 0 && (!has_jobs || self.last_used.elapsed() > PATIENCE_WITH_JOBS)
    }

    /// A single copy has things in its pod that matter. But it may be waiting for the very caller who needs the room.
    fn yields_to(&self, class: &Class) -> bool {
        let is_kept = self.class.role == Role::Single && self.class.family != class.family;
        self.can_be_taken() && !is_kept
    }

    fn suits(&self, class: &Class) -> bool {
        self.class == *class && class.role != Role::Single
    }
}

/// The use of a pod, which is idle again when the last of these is dropped.
pub(crate) struct Hold {
    pub pod: Arc<Pod>,
    pool: Arc<Pool>,
}

impl Runner {
    /// The runner that `settings` choose for the project at `root`, if any. It starts nothing yet.
    ///
    /// `command_env` is `whole_env` without keys. Only `kubectl` gets the whole.
    pub fn chosen(
        settings: &consort_settings::Config,
        root: &Path,
        whole_env: &BTreeMap<OsString, OsString>,
        command_env: &[(OsString, OsString)],
    ) -> Result<Option<Self>, consort_protocol::Error> {
        let Some(config) = Config::chosen(settings, root, whole_env, command_env)? else {
            return Ok(None);
        };
        let starts = match config.transport {
            // By default, sshd drops some connections when more than ten are signing in.
            Transport::Ssh { .. } => 4,
            Transport::Kubernetes(_) | Transport::Command { .. } => 32,
        };
        let pool = Arc::new(Pool {
            places: Arc::new(Semaphore::new(config.parallel)),
            config,
            first_transfers: Semaphore::new(FIRST_TRANSFERS),
            entries: Mutex::default(),
            idle: watch::Sender::new(()),
            starts: Semaphore::new(starts),
            starting: Mutex::default(),
            proven_images: Mutex::default(),
            tasks: TaskTracker::new(),
            next_owner: AtomicU64::new(0),
            reaper: Once::new(),
        });
        Ok(Some(Self { pool, tenant: None }))
    }

    /// Its name in the configuration.
    pub fn name(&self) -> &str {
        &self.pool.config.name
    }

    /// How many pods it may have.
    pub fn parallel(&self) -> usize {
        self.pool.config.parallel
    }

    /// Whether commands run in consort's sandbox there.
    pub fn is_sandboxed(&self) -> bool {
        self.pool.config.is_sandboxed
    }

    /// Ends every pod.
    pub async fn close(&self) {
        if let Some(tenant) = &self.tenant {
            lock(&self.pool.entries).retain(|entry| {
                entry.class.family != Some(tenant.id) || entry.owner == Some(tenant.id)
            });
            return;
        }
        for entry in lock(&self.pool.entries).drain(..) {
            entry.pod.end();
        }
        self.pool.tasks.close();
        let closing = tokio::time::timeout(TIME_TO_CLOSE, self.pool.tasks.wait());
        closing.await.log_error("wait for a runner's pods to end");
    }
}

impl Pool {
    pub fn new_owner(&self) -> u64 {
        self.next_owner.fetch_add(1, Ordering::Relaxed)
    }

    /// The pod that `owner` used last, if it still has it.
    pub fn own_pod(self: &Arc<Self>, owner: u64) -> Option<Hold> {
        self.take(owner, |entry| entry.owner == Some(owner))
    }

    /// The owner's pod, a free one or a new one, or else whichever comes first of a new one and an idle one.
    pub async fn acquire(
        self: &Arc<Self>,
        owner: u64,
        class: &Class,
        caller: &dyn Caller,
    ) -> Result<Hold, Error> {
        let is_free = |entry: &Entry| entry.owner.is_none() && entry.users == 0;
        let at_hand = self.own_pod(owner);
        let at_hand = at_hand.or_else(|| self.take(owner, |it| is_free(it) && it.suits(class)));
        if let Some(hold) = at_hand {
            return Ok(hold);
        }
        let delay = watch::Sender::new(None);
        let mut told = None;
        let result = tokio::select! {
            biased;
            () = caller.stop().cancelled() => Err(Error::Stopped),
            started = self.start_patiently(class, &delay) => started.map(|pod| self.add(pod, owner, class)),
            hold = self.make_room(owner, class, delay.subscribe(), caller, &mut told) => Ok(hold),
        };
        if told.is_some() {
            caller.waiting(None);
        }
        result
    }

    /// The owner needs no pod any more.
    pub fn release(&self, owner: u64) {
        lock(&self.entries).retain_mut(|entry| {
            if entry.owner != Some(owner) {
                return true;
            }
            entry.owner = None;
            entry.pod.end_processes(None);
            entry.class.role != Role::Single
        });
        self.idle.send_replace(());
    }

    /// A runner that has worked and cannot be reached now is waited for. One that has never worked fails at once.
    async fn start_patiently(
        &self,
        class: &Class,
        delay: &watch::Sender<Option<Delay>>,
    ) -> Result<Pod, Error> {
        let mut first_failure = None;
        loop {
            let error = match self.start(class, delay).await {
                Ok(pod) => {
                    lock(&self.proven_images).insert(class.image.clone());
                    return Ok(pod);
                }
                Err(error) => error,
            };
            let may_pass = match error {
                Error::Kubectl(_) => !lock(&self.proven_images).is_empty(),
                // A command does not say whether its image is at fault.
                Error::NoAnswer(_) => lock(&self.proven_images).contains(&class.image),
                _ => false,
            };
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            if !may_pass || waited > LONGEST_OUTAGE {
                return Err(error);
            }
            delay.send_replace(Some(Delay {
                reason: error.to_string(),
                needs_room: false,
            }));
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    async fn start(
        &self,
        class: &Class,
        delay: &watch::Sender<Option<Delay>>,
    ) -> Result<Pod, Error> {
        let full = || Delay {
            reason: format!("it is limited to `parallel = {}`", self.config.parallel),
            needs_room: true,
        };
        if self.places.available_permits() == 0 {
            delay.send_replace(Some(full()));
        }
        let place = self.places.clone().acquire_owned().await;
        let place = place.map_err(|_| Error::Stopped)?;
        delay.send_replace(None);
        let _turn = tokio::select! {
            turn = self.starts.acquire() => turn,
            never = self.share_lack_of_room(delay) => never,
        };
        delay.send_replace(None);
        self.starting().push(delay.subscribe());
        let start = Start {
            config: &self.config,
            class,
            place,
            delay,
            tasks: &self.tasks,
        };
        Box::pin(Pod::start(start)).await
    }

    fn starting(&self) -> MutexGuard<'_, Vec<watch::Receiver<Option<Delay>>>> {
        let mut starting = lock(&self.starting);
        starting.retain(|delay| delay.has_changed().is_ok());
        starting
    }

    /// A start that waits behind others which all lack room lacks it too. It may be the only one that can make some.
    async fn share_lack_of_room<T>(&self, delay: &watch::Sender<Option<Delay>>) -> T {
        loop {
            tokio::time::sleep(LOOK_AGAIN).await;
            let lack = |other: &watch::Receiver<Option<Delay>>| {
                other.borrow().clone().filter(|it| it.needs_room)
            };
            let lacks: Option<Vec<_>> = self.starting().iter().map(lack).collect();
            delay.send_replace(lacks.and_then(|mut lacks| lacks.pop()));
        }
    }

    /// Tells the caller of each `delay`. While that is for lack of room, it takes an idle pod or ends one.
    async fn make_room(
        self: &Arc<Self>,
        owner: u64,
        class: &Class,
        mut delay: watch::Receiver<Option<Delay>>,
        caller: &dyn Caller,
        told: &mut Option<String>,
    ) -> Hold {
        let mut idle = self.idle.subscribe();
        let mut made_room: Option<Instant> = None;
        loop {
            let current = delay.borrow_and_update().clone();
            if let Some(Delay { reason, needs_room }) = current {
                if needs_room {
                    let fits = |entry: &Entry| entry.can_be_taken() && entry.suits(class);
                    if let Some(hold) = self.take(owner, fits) {
                        return hold;
                    }
                    let is_due = made_room.is_none_or(|time| time.elapsed() > TIME_TO_USE_ROOM);
                    if is_due && self.end_an_idle_pod(class) {
                        made_room = Some(Instant::now());
                    }
                }
                if told.as_ref() != Some(&reason) {
                    caller.waiting(Some(&reason));
                    *told = Some(reason);
                }
            }
            // Both senders outlive this future.
            tokio::select! {
                _ = delay.changed() => {}
                _ = idle.changed() => {}
                () = tokio::time::sleep(LOOK_AGAIN) => {}
            }
        }
    }

    /// Gives `owner` the pod that its last owner will miss least, among those that `is_wanted` picks.
    fn take(self: &Arc<Self>, owner: u64, is_wanted: impl Fn(&Entry) -> bool) -> Option<Hold> {
        let mut entries = lock(&self.entries);
        entries.retain(|entry| !entry.pod.has_ended());
        let index = least_missed(&entries, is_wanted)?;
        let entry = &mut entries[index];
        entry.owner = Some(owner);
        entry.users += 1;
        Some(Hold {
            pod: entry.pod.clone(),
            pool: self.clone(),
        })
    }

    fn end_an_idle_pod(&self, class: &Class) -> bool {
        let mut entries = lock(&self.entries);
        let Some(index) = least_missed(&entries, |entry| entry.yields_to(class)) else {
            return false;
        };
        entries.swap_remove(index);
        true
    }

    fn add(self: &Arc<Self>, pod: Pod, owner: u64, class: &Class) -> Hold {
        self.reaper.call_once(|| {
            tokio::spawn(reap(Arc::downgrade(self)));
        });
        let pod = Arc::new(pod);
        lock(&self.entries).push(Entry {
            pod: pod.clone(),
            class: class.clone(),
            owner: Some(owner),
            users: 1,
            last_used: Instant::now(),
        });
        Hold {
            pod,
            pool: self.clone(),
        }
    }
}

fn least_missed(entries: &[Entry], is_wanted: impl Fn(&Entry) -> bool) -> Option<usize> {
    let wanted = (0..entries.len()).filter(|index| is_wanted(&entries[*index]));
    wanted.min_by_key(|index| {
        let entry = &entries[*index];
        let is_single = entry.class.role == Role::Single;
        (entry.owner.is_some(), is_single, entry.last_used)
    })
}

async fn reap(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE / 10).await;
        let Some(pool) = pool.upgrade() else { return };
        lock(&pool.entries).retain(|entry| {
            let has_jobs = entry.owner.is_some() && !lock(&entry.pod.jobs).is_empty();
            let is_kept = has_jobs || entry.class.role == Role::Single;
            entry.users > 0 || is_kept || entry.last_used.elapsed() < LONGEST_IDLE
        });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut entries = lock(&self.pool.entries);
        if let Some(entry) = entries
            .iter_mut()
            .find(|it| Arc::ptr_eq(&it.pod, &self.pod))
        {
            entry.users -= 1;
            entry.last_used = Instant::now();
        }
        drop(entries);
        self.pool.idle.send_replace(());
    }
}
