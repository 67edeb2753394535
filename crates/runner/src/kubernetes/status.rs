//! What the cluster's records say of a pod that is to start. Every reason is in the cluster's own words.

use serde_json::Value;

use super::manifest::CONTAINER;

pub(super) const DELETED: &str = "the pod was deleted";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Running {
        pod: String,
        /// Whether consort's container is its only one. The cluster may have added others to the template's.
        is_alone: bool,
    },
    Starting(String),
    /// A quota or the nodes are full.
    NeedsRoom(String),
    Failed(String),
}

pub(super) fn of_pod(pod: &Value) -> Progress {
    let status = &pod["status"];
    let conditions = list(&status["conditions"]);
    let condition = |kind: &str, state: &str| {
        let mut conditions = conditions.iter();
        conditions.find(|it| it["type"] == kind && it["status"] == state)
    };
    if let Some(disruption) = condition("DisruptionTarget", "True") {
        return Progress::Failed(words(disruption));
    }
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return Progress::Failed(DELETED.to_owned());
    }
    if status["phase"] == "Failed" && status["reason"].is_string() {
        return Progress::Failed(words(status));
    }
    if let Some(unscheduled) = condition("PodScheduled", "False") {
        return Progress::NeedsRoom(words(unscheduled));
    }
    let containers = list(&status["initContainerStatuses"]).iter();
    for container in containers.chain(list(&status["containerStatuses"])) {
        let state = &container["state"];
        let is_ours = container["name"] == CONTAINER;
        let ended = &state["terminated"];
        if ended.is_object() && (is_ours || ended["exitCode"] != 0) {
            return Progress::Failed(words(ended));
        }
        let waiting = &state["waiting"];
        let is_usual = matches!(
            text(&waiting["reason"]),
            "" | "ContainerCreating" | "PodInitializing"
        );
        // A node pulls only so many images a second, and tries again.
        if !is_usual && !text(&waiting["message"]).contains("pull QPS exceeded") {
            return Progress::Failed(words(waiting));
        }
        if is_ours && state["running"].is_object() {
            return Progress::Running {
                pod: text(&pod["metadata"]["name"]).to_owned(),
                is_alone: list(&pod["spec"]["containers"]).len() <= 1,
            };
        }
    }
    Progress::Starting("its pod is starting".to_owned())
}

/// `event` is the Job's latest, or `null`.
pub(super) fn of_job_without_pod(event: &Value) -> Progress {
    let message = text(&event["message"]);
    if event["reason"] == "Suspended" {
        // A queue in front of the scheduler holds it back.
        return Progress::NeedsRoom(message.to_owned());
    }
    if event["type"] != "Warning" {
        return Progress::Starting("its Job has no pod yet".to_owned());
    }
    of_refusal(message)
}

/// What follows when the cluster has refused to make a Job or a pod with this `message`.
pub(super) fn of_refusal(message: &str) -> Progress {
    // The name of what was refused differs each time, and would make each refusal news.
    let Some(start) = message.find("exceeded quota") else {
        // A new namespace lacks these for a moment, and requests side by side can clash as a quota counts them.
        if message.contains("status unknown for quota")
            || message.contains("cannot be fulfilled on resourcequotas")
            || message.contains("serviceaccount \"default\" not found")
        {
            return Progress::Starting(message.to_owned());
        }
        return Progress::Failed(message.to_owned());
    };
    let message = &message[start..];
    if is_quota_unused(message) {
        return Progress::Failed(message.to_owned());
    }
    Progress::NeedsRoom(message.to_owned())
}

/// Whether a quota is exceeded although nothing uses it, so that waiting cannot help. The message is like
/// `exceeded quota: team, requested: cpu=8, used: cpu=0, limited: cpu=4`.
fn is_quota_unused(message: &str) -> bool {
    let Some((_, rest)) = message.split_once("used: ") else {
        return false;
    };
    let used = rest.split(' ').next().unwrap_or_default();
    used.split_terminator(',').any(|sum| sum.ends_with("=0"))
}

/// Whether these words of `kubectl` are the cluster's verdict on a request, which trying again would not change.
pub(super) fn is_refusal(words: &str) -> bool {
    let passing = [
        "(ServiceUnavailable)",
        "(InternalError)",
        "(Timeout)",
        "(TooManyRequests)",
    ];
    let is_verdict = words.contains("Error from server") || words.contains(" is invalid");
    is_verdict && !passing.iter().any(|reason| words.contains(reason))
}

/// Whether this is a line of `kubectl`'s log, such as `E0104 14:32:15.123456 ...`.
pub(crate) fn is_log_line(line: &str) -> bool {
    let date = line
        .strip_prefix(['E', 'W', 'I'])
        .and_then(|it| it.get(..4));
    date.is_some_and(|date| date.bytes().all(|byte| byte.is_ascii_digit()))
}

fn words(record: &Value) -> String {
    let reason = text(&record["reason"]);
    match text(&record["message"]) {
        "" => reason.to_owned(),
        message => format!("{reason}: {message}"),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(words: &str) -> Progress {
        let message = format!("Error creating: pods \"consort-1-x\" is forbidden: {words}");
        of_job_without_pod(
            &json!({ "type": "Warning", "reason": "FailedCreate", "message": message }),
        )
    }

    #[test]
    fn a_full_quota_is_waited_for_unless_the_pod_could_never_fit() {
        let full = "exceeded quota: q, requested: cpu=1,pods=1, used: cpu=10,pods=2, limited: cpu=10,pods=2";
        assert_eq!(refusal(full), Progress::NeedsRoom(full.to_owned()));

        let small =
            "exceeded quota: q, requested: cpu=8,pods=1, used: cpu=0,pods=2, limited: cpu=4,pods=2";
        assert_eq!(refusal(small), Progress::Failed(small.to_owned()));

        let other = refusal("failed quota: q: must specify limits.cpu");
        assert!(matches!(other, Progress::Failed(words) if words.ends_with("limits.cpu")));
    }

    #[test]
    fn a_containers_state_says_whether_to_wait() {
        let of = |state: Value| {
            let containers = json!([{ "name": CONTAINER, "state": state }]);
            of_pod(
                &json!({ "metadata": { "name": "p" }, "status": { "containerStatuses": containers } }),
            )
        };
        let failed = |words: &str| Progress::Failed(words.to_owned());

        let pod = "p".to_owned();
        assert_eq!(
            of(json!({ "running": {} })),
            Progress::Running {
                pod,
                is_alone: true
            }
        );
        let creating = of(json!({ "waiting": { "reason": "ContainerCreating" } }));
        assert!(matches!(creating, Progress::Starting(_)));
        let pulling = json!({ "waiting": { "reason": "ErrImagePull", "message": "not found" } });
        assert_eq!(of(pulling), failed("ErrImagePull: not found"));
        let killed = json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } });
        assert_eq!(of(killed), failed("OOMKilled"));
    }
}
