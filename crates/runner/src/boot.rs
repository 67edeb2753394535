//! From a program that gives a shell elsewhere to a stream with consort's server at its end.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use consort_common::{LogError, text::one_line};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
};

use crate::{
    Error, VERSION,
    config::Config,
    kubernetes::is_log_line,
    wire::{MAX_BYTES_FROM_POD, Reader},
};

const SCRIPT: &str = include_str!("../assets/boot.sh");
/// How the script's own lines start. A profile may print others.
const MARK: &str = "consort-runner ";
/// Starting may take in pulling an image, and sending the binary.
const LONGEST_BOOT: Duration = Duration::from_secs(10 * 60);
/// How long a program gets to end by itself once its input is closed.
const TIME_TO_END: Duration = Duration::from_secs(5);
const KEPT_ERROR_BYTES: usize = 1500;

/// The local program behind a link, such as `ssh`. Dropping this kills it.
pub(crate) struct Carrier {
    child: Child,
    /// Gives the end of its standard error.
    errors: JoinHandle<String>,
}

/// A server that waits for its greeting.
pub(crate) struct Booted {
    pub carrier: Carrier,
    pub input: ChildStdin,
    pub output: Reader<BufReader<ChildStdout>>,
}

/// The step at which the script has given up, if it has said.
enum Failure {
    Silent(io::Error),
    RefusedBinary(PathBuf),
    Other(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Silent(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Starts `program`, which must give a shell that reads its standard input, and has that start the server.
pub(crate) async fn boot(mut program: Command, config: &Config) -> Result<Booted, Error> {
    program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // A turn may outlive its terminal, and an interrupt must reach commands in order.
        .process_group(0);
    let name = program.as_std().get_program().to_owned();
    let mut child = program.spawn().map_err(Error::local(name))?;
    let mut input = child.stdin.take().expect("the input is piped");
    let mut output = Reader {
        stream: BufReader::new(child.stdout.take().expect("the output is piped")),
        timeout: LONGEST_BOOT,
        max_bytes: MAX_BYTES_FROM_POD,
    };
    let errors = tokio::spawn(last_words(child.stderr.take().expect("errors are piped")));
    let carrier = Carrier { child, errors };

    let talking = tokio::time::timeout(LONGEST_BOOT, talk(&mut input, &mut output, config));
    let failure = match talking.await {
        Ok(Ok(())) => {
            output.timeout = config.link_timeout;
            return Ok(Booted {
                carrier,
                input,
                output,
            });
        }
        Ok(Err(failure)) => failure,
        Err(elapsed) => Failure::Silent(elapsed.into()),
    };
    drop(input);
    let said = carrier.finish().await;
    Err(match failure {
        Failure::Silent(error) if said.is_empty() => Error::NoAnswer(error.to_string()),
        Failure::Silent(_) => Error::NoAnswer(said),
        Failure::RefusedBinary(path) => Error::WrongBinary { path, said },
        Failure::Other(error) => error,
    })
}

async fn talk(
    input: &mut ChildStdin,
    output: &mut Reader<BufReader<ChildStdout>>,
    config: &Config,
) -> Result<(), Failure> {
    let binary = config.binary.clone().or_else(own_binary);
    let name = cache_name(binary.as_ref());
    let script = format!("{{\nversion={VERSION} name={name}\n{SCRIPT}}}\n");
    input.write_all(script.as_bytes()).await?;
    let mut sending = None;
    loop {
        let line = output.line().await?;
        let line = String::from_utf8_lossy(&line);
        let Some(said) = line.strip_prefix(MARK) else {
            continue;
        };
        let (word, rest) = said.split_once(' ').unwrap_or((said, ""));
        match word {
            "serves" => return Ok(()),
            "lacks" => return Err(Error::Lacks(one_line(rest, 40)).into()),
            "needs" => {
                let fits = config.binary.is_some() || is_own_platform(rest);
                let (Some(path), true) = (&binary, fits) else {
                    return Err(Error::OtherPlatform(one_line(rest, 40)).into());
                };
                let opening = tokio::fs::File::open(path).await;
                let file = opening.map_err(Error::local(path))?;
                let size = file.metadata().await?.len();
                input.write_all(format!("{size}\n").as_bytes()).await?;
                sending = Some(BufReader::with_capacity(1 << 18, file));
            }
            "listens" => {
                let mut file = sending.take().ok_or(Error::Unexpected)?;
                tokio::io::copy_buf(&mut file, input).await?;
            }
            "refuses" => return Err(Failure::RefusedBinary(binary.unwrap_or_default())),
            _ => return Err(Error::Unexpected.into()),
        }
    }
}

/// `None` if this program is another one, which embeds consort.
fn own_binary() -> Option<PathBuf> {
    let own = std::env::current_exe().ok()?;
    own.ends_with("consort").then_some(own)
}

/// A name that differs from one build to the next, without reading the whole file.
fn cache_name(binary: Option<&PathBuf>) -> String {
    let mut hasher = DefaultHasher::new();
    if let Some(found) = binary.and_then(|path| path.metadata().ok()) {
        found.len().hash(&mut hasher);
        found.modified().ok().hash(&mut hasher);
    }
    format!("consort-{VERSION}-{:016x}", hasher.finish())
}

/// `platform` is the output of `uname -sm`.
fn is_own_platform(platform: &str) -> bool {
    let platform = platform.replace("arm64", "aarch64");
    let platform = platform.replace("Darwin", "macos").to_lowercase();
    platform == format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)
}

async fn last_words(mut stream: ChildStderr) -> String {
    let mut kept = Vec::new();
    while let Ok(1..) = stream.read_buf(&mut kept).await {
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    let text = String::from_utf8_lossy(&kept);
    let lines = Vec::from_iter(text.lines().filter(|line| !is_log_line(line)));
    let text = lines.join("\n");
    one_line(text.trim_end().trim_end_matches('.'), KEPT_ERROR_BYTES)
}

impl Carrier {
    /// Waits a little for the program to end, and gives what it last said on its standard error.
    pub async fn finish(mut self) -> String {
        if tokio::time::timeout(TIME_TO_END, self.child.wait())
            .await
            .is_err()
        {
            self.kill();
        }
        // Something that it started, such as a shared SSH connection, may keep the pipe open.
        let said = tokio::time::timeout(Duration::from_secs(1), &mut self.errors).await;
        said.ok().and_then(Result::ok).unwrap_or_default()
    }

    fn kill(&self) {
        // It has no id once it has been reaped, so this reaches no other process.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process_group(group, Signal::KILL).log_error("end a runner's link");
        }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.kill();
        self.errors.abort();
    }
}
