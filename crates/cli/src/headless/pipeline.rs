//! Tells a pipeline from a launcher, by who holds the other end of standard input.
//!
//! A command in a pipeline ends its output sooner or later. A launcher may hold the pipe open until consort has ended.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    process::{self, Command, Stdio},
};

use rustix::process::getpgrp;

/// The bit in the mode of a link in `/proc/PID/fd` that says that the file is open for writing.
const OPEN_FOR_WRITING: u32 = 0o200;

/// Whether another command of the same shell writes to standard input, which is a pipe. False if that cannot be told.
pub fn is_fed_by_a_command() -> bool {
    if cfg!(target_os = "linux") {
        has_writer_in_proc().unwrap_or(false)
    } else {
        open_files_of_group().is_some_and(|files| has_writer_in_lsof(&files, process::id()))
    }
}

fn has_writer_in_proc() -> Option<bool> {
    let pipe = fs::metadata("/proc/self/fd/0").ok()?;
    let mut ancestors = HashSet::new();
    let mut pid = process::id();
    while pid != 0 && ancestors.insert(pid) {
        if writes_to(pid, &pipe) {
            return Some(false);
        }
        pid = Lineage::of(pid)?.parent;
    }
    // The session, since `timeout` moves its command to another process group.
    let session = Lineage::of(process::id())?.session;
    for entry in fs::read_dir("/proc").ok()?.flatten() {
        if let Ok(pid) = entry.file_name().to_string_lossy().parse()
            && Lineage::of(pid).is_some_and(|lineage| lineage.session == session)
            && writes_to(pid, &pipe)
        {
            return Some(true);
        }
    }
    Some(false)
}

struct Lineage {
    parent: u32,
    session: u32,
}

impl Lineage {
    fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // After the name come the state, the parent, the group and the session.
        let (_, rest) = stat.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        Some(Self {
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
        })
    }
}

fn writes_to(pid: u32, pipe: &fs::Metadata) -> bool {
    let Ok(links) = fs::read_dir(format!("/proc/{pid}/fd")) else {
        return false;
    };
    links.flatten().any(|link| {
        link.metadata()
            .is_ok_and(|link| link.mode() & OPEN_FOR_WRITING != 0)
            && fs::metadata(link.path())
                .is_ok_and(|file| file.dev() == pipe.dev() && file.ino() == pipe.ino())
    })
}

/// The standard input and output of each process in this one's group, on macOS.
fn open_files_of_group() -> Option<String> {
    let group = getpgrp().as_raw_pid().to_string();
    let listing = Command::new("/usr/sbin/lsof")
        .args(["-bnPw", "-a", "-g", &group, "-d", "0,1", "-F", "pfdn"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    Some(String::from_utf8_lossy(&listing.stdout).into_owned())
}

/// Whether the standard input of `own_pid` is some process's standard output, which a launcher's end never is. `lsof`
/// gives an end of a pipe an address (`d`), and names it (`n`) by the address of the other end.
fn has_writer_in_lsof(listing: &str, own_pid: u32) -> bool {
    let own_pid = own_pid.to_string();
    let mut pid = "";
    let mut descriptor = "";
    let mut own_end = None;
    let mut fed_ends = Vec::new();
    for line in listing.lines() {
        match line.split_at_checked(1) {
            Some(("p", value)) => pid = value,
            Some(("f", value)) => descriptor = value,
            Some(("d", value)) if pid == own_pid && descriptor == "0" => own_end = Some(value),
            Some(("n", value)) if descriptor == "1" => fed_ends.extend(value.strip_prefix("->")),
            _ => {}
        }
    }
    own_end.is_some_and(|end| fed_ends.contains(&end))
}

#[cfg(test)]
mod tests {
    use super::has_writer_in_lsof;

    #[test]
    fn only_a_command_whose_output_is_the_pipe_counts() {
        let own = "p7\nf0\nd0xa1\nn->0xb1\nf1\nd0xc1\nn->0xd1\n";
        let writer = "p6\nf0\nn/dev/ttys001\nf1\nd0xb1\nn->0xa1\n";
        let reader = "p8\nf0\nd0xd1\nn->0xc1\nf1\nn/dev/ttys001\n";

        assert!(has_writer_in_lsof(&[writer, own, reader].concat(), 7));
        assert!(!has_writer_in_lsof(&[own, reader].concat(), 7));
        assert!(!has_writer_in_lsof("", 7));
    }
}
