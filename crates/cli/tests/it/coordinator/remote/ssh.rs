//! The kind `ssh`, against a real server. `scripts/cluster/sshd` starts it.

use std::{
    io::{Read, Write},
    net::TcpListener,
    path::PathBuf,
};

use super::{folders_in, results, workers};
use crate::{
    assert_has,
    coordinator::{coordinate, one_file_in_git},
    world::eventually,
};

fn box_home() -> PathBuf {
    let home = std::env::var_os("BOX_HOME");
    home.expect("run this under scripts/cluster/sshd").into()
}

/// A web server beside the SSH server, by its port.
fn serve_hello() -> u16 {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            let reply = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nhello\n";
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    port
}

#[test]
#[ignore = "needs scripts/cluster/sshd"]
fn work_merges_through_checks_in_the_sandbox_of_another_machine() {
    let home = box_home();
    let fetch = |port| format!("curl -s --noproxy '' http://127.0.0.2:{port}/");
    let open = serve_hello();
    let closed = serve_hello();
    let world = workers(
        one_file_in_git(),
        &[&[
            "echo $HOME >b.txt; echo agent=$SSH_AUTH_SOCK.",
            "touch ~/outside",
            &fetch(open),
            &fetch(closed),
        ]],
    );
    world.configure("[runners.far]\nkind = 'ssh'\nhost = 'box'");
    let check = format!("test $HOME = {}", home.display());
    let rule = format!("Network(127.0.0.2:{open})");

    coordinate(
        &world,
        &["--runner", "far", "--check", &check, "--allow", &rule],
    );

    assert_eq!(world.repo.read("b.txt"), format!("{}\n", home.display()));
    let results = results(&world);
    assert_has!(results[0], "agent=.");
    assert!(!home.join("outside").exists(), "{}", results[1]);
    assert_has!(results[2], "hello");
    assert_has!(results[3], "The sandbox blocked a connection");
    eventually("the servers end", || folders_in(home.clone()) == 0);
}

#[test]
#[ignore = "needs scripts/cluster/sshd"]
fn a_refused_sign_in_is_explained_in_the_words_of_ssh() {
    box_home();
    let world = workers(one_file_in_git(), &[]);
    world.configure("[runners.far]\nkind = 'ssh'\nhost = 'nobody@box'");

    let ran = world.run(&["doctor", "--runner", "far"]).exited(1);

    assert_has!(ran.stdout, "Permission denied");
}
