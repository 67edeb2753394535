//! Servers that crash, hang or flood.

use std::time::Duration;

use consort_diagnostics::Error;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tokio::time::{Instant, sleep};

use crate::support::{PATIENCE, Toy, write};

async fn pid_of(toy: &Toy, label: &str) -> Pid {
    let told = toy.told(&[(&format!("{label}.toy"), "pid is\n")]).await;
    let number = told[0].rsplit(' ').next().unwrap();
    Pid::from_raw(number.parse().unwrap()).unwrap()
}

#[tokio::test]
async fn a_server_that_misbehaves_twice_is_given_up_with_the_cause() {
    let cases = [
        ("crash", PATIENCE, "exited: out of toys"),
        ("flood", PATIENCE, "sent too much"),
        ("garble", PATIENCE, "does not speak"),
        ("slow", Duration::from_secs(1), "did not answer in 1"),
    ];
    for (mode, time_limit, cause) in cases {
        let toy = Toy::behaving(mode, time_limit, &[("a.toy", "")]);
        let originals = toy.edit(&[("a.toy", "use x\n")]);
        for _ in 0..2 {
            assert!(!toy.server.is_retired(), "{mode}");
            let error = toy.check(originals.clone()).await.unwrap_err();
            assert!(error.to_string().starts_with(cause), "{mode}: {error}");
        }
        assert!(matches!(toy.check(originals).await, Err(Error::Retired)));
    }
}

#[tokio::test]
async fn one_process_serves_all_checks_until_it_dies_or_is_stopped() {
    let toy = Toy::new(&[("a.toy", "")]);
    let first = pid_of(&toy, "one").await;
    assert_eq!(pid_of(&toy, "two").await, first);

    kill_process(first, Signal::KILL).unwrap();
    while test_kill_process(first).is_ok() {
        sleep(Duration::from_millis(10)).await;
    }
    // This check may still meet the dead process.
    toy.check(toy.edit(&[("a.toy", "\n")])).await.ok();
    let second = pid_of(&toy, "three").await;
    assert_ne!(second, first);

    toy.server.stop().await;
    assert!(test_kill_process(second).is_err());
}

#[tokio::test]
async fn a_late_outcome_is_kept_and_a_server_that_is_behind_is_not_waited_for() {
    let patience = Duration::from_millis(200);
    let toy = Toy::behaving("slow", PATIENCE, &[("a.toy", "")]);
    let originals = toy.edit(&[("a.toy", "use x\n")]);
    let mut first = toy.server.check(originals.clone());
    assert!(first.outcome_by(first.deadline(patience)).await.is_none());
    sleep(patience).await;

    let mut second = toy.server.check(originals);
    assert!(second.deadline(patience) <= Instant::now());

    write(&toy.root.join("go"), "");
    let outcome = second.outcome_by(Instant::now() + PATIENCE).await;
    let told = toy.lines(outcome.unwrap().unwrap());
    assert_eq!(told, ["a.toy:1: x is not defined"]);
}
