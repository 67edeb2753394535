//! The sandbox's loopback, the ports forwarded into it, and what listens on the host.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::keeper::Keeper;
use crate::process::vfork::{self, Failure, Step, check};

pub(super) fn raise_loopback() -> Result<(), Failure<'static>> {
    let raise = || {
        let socket = socket_with(
            AddressFamily::INET,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC,
            None,
        )?;
        // SAFETY: all zeroes is a valid request.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        // SAFETY: this request reads an `ifreq`.
        check(unsafe {
            libc::ioctl(
                socket.as_raw_fd(),
                libc::SIOCSIFFLAGS as _,
                &raw const request,
            )
        })
    };
    raise().map(drop).step(c"bring up the loopback")
}

/// Listeners inside the sandbox that relay to the host's loopback. Dropping this closes them.
#[derive(Default)]
pub(super) struct Forwards(HashMap<u16, JoinSet<()>>);

impl Forwards {
    pub fn open(&mut self, port: u16, keeper: &Keeper) -> io::Result<()> {
        if self.0.contains_key(&port) {
            return Ok(());
        }
        let [v4, v6] = loopback(port);
        let first = match listen_inside(keeper, v4) {
            // A sandboxed server has the port. A later command tries again.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Ok(()),
            result => result?,
        };
        let listeners = [first].into_iter().chain(listen_inside(keeper, v6).ok());
        self.0.insert(
            port,
            listeners.map(|listener| relay(listener, port)).collect(),
        );
        Ok(())
    }
}

fn loopback(port: u16) -> [SocketAddr; 2] {
    [
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ]
}

/// A socket stays in the namespace in which it was made, so a child that shares our descriptors makes it.
fn listen_inside(keeper: &Keeper, address: SocketAddr) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    let mut made = Err(Errno::CHILD);
    let child = vfork::run(libc::CLONE_FILES, &mut || {
        keeper.join()?;
        made = socket_with(
            family,
            SocketType::STREAM,
            SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
            None,
        );
        Ok(())
    })?;
    crate::process::wait(child, || {});
    let socket = TcpSocket::from_std_stream(made?.into());
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

async fn relay(listener: TcpListener, port: u16) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((mut inside, _)) = listener.accept().await else {
            // Out of files, most likely.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let mut host = TcpStream::connect(&loopback(port)[..]).await?;
            inside.set_nodelay(true)?;
            host.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut inside, &mut host).await
        });
    }
}

/// The TCP ports on which the host listens.
pub(super) fn host_listeners() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| fs::read_to_string(table).unwrap_or_default());
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables
        .iter()
        .flat_map(|table| table.lines())
        .filter_map(port)
        .collect()
}

/// The paths of the host's unix sockets. Those of sandboxed commands are in another namespace's table.
pub(super) fn host_sockets() -> io::Result<BTreeSet<PathBuf>> {
    let table = fs::read("/proc/net/unix")?;
    // The path is the last column; an abstract name starts with `@` instead.
    let path = |line: &[u8]| Some(line[line.find(" /")? + 1..].to_path().ok()?.to_owned());
    let mut paths: BTreeSet<_> = table.lines().filter_map(path).collect();
    paths.retain(|path| {
        path.metadata()
            .is_ok_and(|found| found.file_type().is_socket())
    });
    Ok(paths)
}
