//! The kind `kubernetes`, against a real cluster. `scripts/cluster/run` starts it.
//!
//! Each test has a namespace that admits only unprivileged pods, and no rights there but those in the docs' manifest.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::Once,
    time::{Duration, Instant},
};

use consort_testkit::{SYSTEM_PATH, in_checkout};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{
    ENDLESS, assert_no_call_repeated, await_begun,
    eval::{contestant, task_file},
    results, workers,
};
use crate::{
    assert_has,
    coordinator::{COORDINATE, one_file_in_git},
    world::{Live, Ran, World, binary},
};

const IMAGE: &str = "local.test/consort:1";
/// It has only bash and git, so the lead must bring its binary.
const BARE_IMAGE: &str = "local.test/bare:1";
/// It passes only in a pod.
const CHECK: &str = "test -d /consort";
const ON_RUNNER: [&str; 4] = ["--runner", "far", "--check", CHECK];
/// Only a test that has already failed waits this long.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
fn bash(script: &str) -> String {
    let output = Command::new("bash").args(["-ec", script]).output().unwrap();
    Ran::from(output).succeeded().stdout
}

/// A copy of the binary that is quicker to send.
fn small_binary() -> PathBuf {
    static MADE: Once = Once::new();
    let state = std::env::var_os("CLUSTER_STATE").expect("run this under scripts/cluster/run");
    let path = PathBuf::from(state).join("consort");
    MADE.call_once(|| {
        bash(&format!(
            "strip -o {0} {1}; host-image {IMAGE} bash git {0}; host-image {BARE_IMAGE} bash git",
            path.display(),
            binary().display(),
        ));
    });
    path
}

struct Namespace<'a> {
    world: &'a World,
    name: String,
}

impl<'a> Namespace<'a> {
    /// Also gives the world a `kubectl` that signs in there, and notes the process of each link in `links`.
    fn new(world: &'a World) -> Self {
        small_binary();
        let name = format!("test-{}", fastrand::u32(..));
        let home = world.home().display().to_string();
        let rights = in_checkout("examples/runner/rights.yaml");
        bash(&format!(
            r#"kubectl create namespace {name}
            kubectl label namespace {name} pod-security.kubernetes.io/enforce=restricted
            kubectl -n {name} apply -f {}
            kubectl -n {name} create serviceaccount lead
            kubectl -n {name} create rolebinding lead --role consort-runner --serviceaccount {name}:lead
            token=$(kubectl -n {name} create token lead)
            cp "$KUBECONFIG" {home}/kubeconfig
            export KUBECONFIG={home}/kubeconfig
            kubectl config set-credentials admin --token "$token"
            kubectl config set-context --current --namespace {name}"#,
            rights.display()
        ));
        let real = bash("command -v kubectl");
        let wrapper = world.home().join("kubectl");
        let script = format!(
            "#!/bin/sh\ncase \" $* \" in *' exec '*) echo $$ >>{home}/links;; esac\n\
             KUBECONFIG={home}/kubeconfig exec {} \"$@\"\n",
            real.trim()
        );
        fs::write(&wrapper, script).unwrap();
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
        let namespace = Self { world, name };
        namespace.configure(IMAGE, "");
        namespace
    }

    fn configure(&self, image: &str, more: &str) {
        self.world.configure(format!(
            "[runners.far]\nkind = 'kubernetes'\nimage = '{image}'\ncpu = '10m'\nmemory = '32Mi'\n{more}"
        ));
    }

    /// As the cluster's administrator.
    fn kubectl(&self, arguments: &str) -> String {
        bash(&format!("kubectl -n {} {arguments}", self.name))
    }

    fn consort(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.command(arguments);
        command.env(
            "PATH",
            format!("{}:{SYSTEM_PATH}", self.world.home().display()),
        );
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        self.consort(arguments).output().unwrap().into()
    }

    fn start(&self, flags: &[&str]) -> Live {
        let arguments = [&COORDINATE, flags, &["-p", "Go."]].concat();
        Live::start(self.consort(&arguments)).with_patience(PATIENCE)
    }

    #[track_caller]
    fn await_output(&self, arguments: &str, expected: &str) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let output = self.kubectl(arguments);
            if output == expected {
                return;
            }
            assert!(
                Instant::now() < deadline,
                "`{arguments}` still gives:\n{output}"
            );
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    #[track_caller]
    fn await_nothing_left(&self) {
        self.await_output("get jobs,pods -o name", "");
    }

    fn set_quota(&self, limit: &str) {
        self.kubectl(&format!("create quota room --hard {limit}"));
        self.await_output("get quota room -o jsonpath={.status.used.*}", "0");
    }
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn workers_merge_through_unprivileged_pods_when_a_quota_allows_fewer() {
    let look = "echo uid=$(id -u) $(grep CapEff /proc/self/status) $(ls /var/run/secrets 2>&1) >1.txt; env >>1.txt";
    let world = workers(
        one_file_in_git(),
        &[&[look], &["echo 2 >2.txt"], &["echo 3 >3.txt"]],
    );
    let namespace = Namespace::new(&world);
    namespace.set_quota("pods=2");

    let mut live = namespace.start(&ON_RUNNER);
    let waiting = live.expect(json!({ "type": "log", "level": "waiting" }));
    live.finish(0);

    assert_has!(waiting["text"].as_str().unwrap(), "exceeded quota: room");
    let seen = world.repo.read("1.txt");
    assert_has!(seen, "uid=1000 CapEff: 0000000000000000", "No such file");
    assert!(!seen.contains("ANTHROPIC"), "{seen}");
    assert_eq!(world.repo.read("2.txt"), "2\n");
    assert_eq!(world.repo.read("3.txt"), "3\n");
    namespace.await_nothing_left();
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn work_goes_on_after_a_pod_is_deleted_and_after_a_link_is_cut() {
    let world = workers(
        one_file_in_git(),
        &[&[
            "echo kept >kept.txt",
            ENDLESS,
            ENDLESS,
            "cat kept.txt >b.txt",
        ]],
    );
    let namespace = Namespace::new(&world);
    namespace.configure(IMAGE, "link_timeout_seconds = 15");
    let mut live = namespace.start(&ON_RUNNER);

    await_begun(&mut live);
    namespace.kubectl("delete pods --all --wait=false");
    await_begun(&mut live);
    // Nothing passes any more, and neither end is told.
    let links = fs::read_to_string(world.home().join("links")).unwrap();
    for link in links.lines() {
        let command = fs::read_to_string(format!("/proc/{link}/cmdline")).unwrap_or_default();
        if command.contains("kubectl") {
            kill_process(Pid::from_raw(link.parse().unwrap()).unwrap(), Signal::STOP).ok();
        }
    }
    live.finish(0);

    let results = results(&world);
    assert_has!(results[1], "outcome unknown");
    assert_has!(results[2], "outcome unknown", "nothing arrived for 15 s");
    assert_eq!(world.repo.read("b.txt"), "kept\n");
    assert!(!world.repo.path().join("lost.txt").exists());
    assert_no_call_repeated(&world);
    namespace.await_nothing_left();
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn pods_end_by_themselves_when_the_lead_is_killed_and_resume_carries_on() {
    let world = workers(one_file_in_git(), &[&[ENDLESS, "echo after >b.txt"]]);
    let namespace = Namespace::new(&world);
    let mut live = namespace.start(&ON_RUNNER);
    await_begun(&mut live);

    drop(live);
    namespace.await_nothing_left();
    namespace.run(&["-c", "-p"]).succeeded();

    assert_eq!(world.repo.read("b.txt"), "after\n");
    assert_no_call_repeated(&world);
    namespace.await_nothing_left();
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn a_pod_with_a_second_container_lasts_as_long_as_the_lead_and_no_longer() {
    // That is longer than a Job's first deadline.
    let world = workers(one_file_in_git(), &[&["sleep 100; echo lasted", ENDLESS]]);
    let namespace = Namespace::new(&world);
    let second = format!(
        "[[runners.far.pod.spec.containers]]\nname = 'database'\nimage = '{IMAGE}'\ncommand = ['sleep', '9999']\n\
         securityContext = {{ runAsNonRoot = true, allowPrivilegeEscalation = false, capabilities.drop = ['ALL'] }}"
    );
    namespace.configure(IMAGE, &second);
    let mut live = namespace.start(&["--runner", "far", "--check", ""]);
    await_begun(&mut live);

    drop(live);

    assert_has!(results(&world)[0], "lasted");
    namespace.await_nothing_left();
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn a_quota_on_jobs_is_waited_for() {
    let world = workers(one_file_in_git(), &[&["echo 1 >1.txt"], &["echo 2 >2.txt"]]);
    let namespace = Namespace::new(&world);
    namespace.set_quota("count/jobs.batch=1");

    let mut live = namespace.start(&ON_RUNNER);
    let waiting = live.expect(json!({ "type": "log", "level": "waiting" }));
    live.finish(0);

    assert_has!(waiting["text"].as_str().unwrap(), "count/jobs.batch=1");
    assert_eq!(world.repo.read("1.txt"), "1\n");
    assert_eq!(world.repo.read("2.txt"), "2\n");
    namespace.await_nothing_left();
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn doctor_brings_the_binary_and_gives_the_clusters_words_for_each_failure() {
    let world = workers(one_file_in_git(), &[]);
    let namespace = Namespace::new(&world);
    let doctor = || namespace.run(&["doctor", "--runner", "far"]).stdout;

    let bringing = format!("binary = '{}'", small_binary().display());
    namespace.configure(BARE_IMAGE, &bringing);
    assert_has!(doctor(), "is Linux", "returned its change");

    let never_pull = "pod.spec.containers = [{ imagePullPolicy = 'Never' }]";
    namespace.configure("local.test/missing:1", never_pull);
    assert_has!(
        doctor(),
        "PROBLEM",
        "ErrImageNeverPull",
        "local.test/missing:1"
    );

    namespace.configure(IMAGE, "pod.spec.securityContext.runAsUser = 0");
    assert_has!(doctor(), "violates PodSecurity");

    namespace.configure(IMAGE, "namespace = 'default'");
    assert_has!(doctor(), "cannot create resource \"jobs\"");

    namespace.await_nothing_left();
    namespace.set_quota("cpu=5m");
    namespace.configure(IMAGE, "");
    assert_has!(doctor(), "exceeded quota: room", "limited: cpu=5m");
    namespace.await_nothing_left();
}

#[test]
#[ignore = "needs scripts/cluster/run"]
fn an_evals_task_runs_in_its_own_image_where_that_has_the_project() {
    let world = contestant("cat /testbed/a.txt /testbed/deps >b.txt");
    let namespace = Namespace::new(&world);
    namespace.configure("local.test/missing:1", "");
    // As SWE-bench's images are: an old checkout that anyone may change, with what was built in it.
    bash(&format!(
        "root=$(mktemp -d); mkdir $root/testbed; echo old >$root/testbed/a.txt; echo built >$root/testbed/deps
        chmod -R 777 $root; MORE_FILES=$root host-image local.test/task:1 bash git {}; rm -r $root",
        small_binary().display()
    ));
    let task = json!({
        "image": "local.test/task:1",
        "workdir": "/testbed",
        "check": "git status && test \"$(cat /testbed/b.txt | xargs)\" = 'alpha built'",
    });
    let file = task_file(&world, task);

    let ran = namespace.run(&["eval", "run", &file, "--runner", "far", "--json"]);

    let report = ran.succeeded().json();
    assert_eq!(report["results"][0]["status"], "passed", "{report:#}");
    namespace.await_nothing_left();
}
