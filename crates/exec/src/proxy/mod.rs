//! The proxy through which sandboxed commands reach the hosts that their gates admit.
//!
//! It speaks HTTP and SOCKS5 on one port of the sandbox's loopback. Commands share that loopback, so each gets a
//! password of its own in its proxy variables, and a connection belongs to the command whose password it gives.

// It does not look inside TLS, so admitting a host also admits the other sites on its servers.

#[cfg(target_os = "linux")]
mod dns;
mod http;
mod socks;
mod tls;
mod upstream;
mod variables;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use consort_common::{LogError, address, clock, lock};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::connections::Connections;
use crate::environment::Variables;
use crate::relay;
use crate::{Endpoint, Refusal, Settings};
#[cfg(target_os = "linux")]
pub(crate) use dns::Query;
use upstream::{Upstream, UserProxies};
#[cfg(target_os = "linux")]
pub(crate) use variables::has_user_proxy;
pub(crate) use variables::{hide_user_proxies, point_at_proxy};

const USER: &str = "consort";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a client has to say where it wants to go.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// A TCP connection, or one with TLS around it.
type Stream = BufReader<Box<dyn Duplex>>;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A running proxy. Dropping it closes all of its connections.
pub(crate) struct Proxy {
    address: SocketAddr,
    router: Arc<Router>,
    _server: JoinSet<()>,
}

pub(crate) struct Router {
    by_password: Mutex<HashMap<String, Weak<Connections>>>,
    user_proxies: UserProxies,
}

/// Why a connection was not made.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("The sandbox refused a connection to {}. {}", .0.endpoint, .0.reason)]
    Refused(Refusal),
    #[error(transparent)]
    NotFound(#[from] address::NotFound),
    #[error(transparent)]
    Upstream(#[from] upstream::Error),
    #[error("The connection failed: {0}.")]
    Unreachable(#[from] io::Error),
}

/// How an admitted endpoint is reached.
enum Route {
    /// At the very addresses that were judged.
    Direct(Vec<SocketAddr>),
    Through(Upstream),
}

impl Proxy {
    pub fn start(listener: TcpListener, settings: &Settings) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let variables: Variables = settings.env.iter().cloned().collect();
        let router = Arc::new(Router {
            by_password: Mutex::default(),
            user_proxies: UserProxies::new(&variables),
        });
        let serving = router.clone();
        let mut server = JoinSet::new();
        server.spawn(relay::serve(listener, move |stream| {
            serving.clone().serve(stream)
        }));
        tracing::debug!(%address, "started the sandbox's proxy");
        Ok(Self {
            address,
            router,
            _server: server,
        })
    }

    #[cfg(target_os = "linux")]
    pub fn router(&self) -> Arc<Router> {
        self.router.clone()
    }

    /// Makes a password for a command, and returns the proxy's URL with it.
    pub fn register(&self, connections: &Arc<Connections>) -> String {
        // The standard library's hash keys come from the system.
        let keys = RandomState::new();
        let password = format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1));
        let url = format!("http://{USER}:{password}@{}", self.address);
        lock(&self.router.by_password).insert(password, Arc::downgrade(connections));
        url
    }
}

impl Router {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let mut client: Stream = BufReader::new(Box::new(stream));
        let start = clock::timeout(REQUEST_TIMEOUT, client.fill_buf()).await??;
        match start.first() {
            None => Ok(()),
            Some(&socks::VERSION) => socks::serve(&self, client).await,
            Some(_) => http::serve(&self, client).await,
        }
    }

    /// Serves a client that takes this connection for one to the endpoint itself.
    #[cfg(target_os = "linux")]
    pub async fn pass_on(
        &self,
        client: TcpStream,
        command: &Connections,
        endpoint: &Endpoint,
    ) -> io::Result<()> {
        let server = self.tunnel(command, endpoint).await;
        relay::join(client, server.map_err(io::Error::other)?).await
    }

    fn command_with(&self, password: &[u8]) -> Option<Arc<Connections>> {
        let password = str::from_utf8(password).ok()?;
        lock(&self.by_password).get(password)?.upgrade()
    }

    /// Judges the endpoint and its addresses. `scheme` selects among the user's proxies.
    async fn route(
        &self,
        command: &Connections,
        endpoint: &Endpoint,
        scheme: &str,
    ) -> Result<Route, Failure> {
        let upstream = self.user_proxies.select(scheme, endpoint);
        let has_proxy = !matches!(upstream, Ok(None));
        let admit = |private| async move {
            let admitted = command.admit(endpoint, private).await;
            admitted.map_err(Failure::Refused)
        };
        let lookup = async { Ok(address::resolve(&endpoint.host, has_proxy).await?) };
        let addresses = address::judge(&endpoint.host, admit, lookup).await?;
        if !address::any_private(&addresses)
            && let Some(upstream) = upstream?
        {
            return Ok(Route::Through(upstream));
        }
        let with_port = |address| SocketAddr::new(address, endpoint.port);
        Ok(Route::Direct(
            addresses.into_iter().map(with_port).collect(),
        ))
    }

    /// A stream of bytes to the endpoint, if the command may reach it.
    async fn tunnel(&self, command: &Connections, endpoint: &Endpoint) -> Result<Stream, Failure> {
        self.route(command, endpoint, "https")
            .await?
            .open(endpoint)
            .await
    }
}

impl Route {
    async fn open(&self, endpoint: &Endpoint) -> Result<Stream, Failure> {
        match self {
            Self::Direct(addresses) => Ok(connect(addresses).await?),
            Self::Through(upstream) => upstream.tunnel(endpoint).await,
        }
    }
}

/// Connects to the first address that answers. Each gets a head start on the next, since one family may be unrouted.
async fn connect(addresses: &[SocketAddr]) -> io::Result<Stream> {
    const HEAD_START: Duration = Duration::from_millis(250);
    let mut waiting = addresses.iter().copied();
    let mut attempts = JoinSet::new();
    let mut last_error = io::Error::from(io::ErrorKind::AddrNotAvailable);
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(async move {
                clock::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await?
            });
        }
        let Ok(ended) = tokio::time::timeout(HEAD_START, attempts.join_next()).await else {
            continue;
        };
        let Some(attempt) = ended else {
            return Err(last_error);
        };
        match attempt? {
            Ok(stream) => {
                stream
                    .set_nodelay(true)
                    .log_error("switch off a socket's delay");
                return Ok(BufReader::new(Box::new(stream)));
            }
            Err(error) => last_error = error,
        }
    }
}

fn invalid(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}
