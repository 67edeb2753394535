//! The Job for one pod: the user's template, consort's defaults where that is silent, and what consort needs.

use std::time::Duration;

use consort_settings::RunnerSettings;
use serde_json::{Value, json};

use crate::{Error, config::given};

/// The name of the container in which commands run.
pub(super) const CONTAINER: &str = "work";
const WATCHDOG: &str = include_str!("../../assets/watchdog.sh");
const FOLDER: &str = "/consort";
const VOLUME: &str = "consort";
/// The usual id of an image's first ordinary user.
const USER: u32 = 1000;
/// Long enough to read why a pod has failed.
const SECONDS_KEPT_AFTER_END: u32 = 10;

/// A part of a user's template that consort must add to has the wrong shape.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not as Kubernetes has it")]
pub(crate) struct InvalidTemplate(&'static str);

pub(super) struct Template {
    /// It lacks only the image. Its first container is consort's.
    pod: Value,
    /// Whether the user has written any of it.
    pub is_users: bool,
}

impl Template {
    pub fn new(table: &RunnerSettings) -> Result<Self, InvalidTemplate> {
        let mut pod = Value::Object(table.pod.clone().unwrap_or_default());
        fill(
            &mut pod,
            json!({
                "metadata": { "labels": { "app.kubernetes.io/managed-by": "consort" } },
                "spec": {
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "terminationGracePeriodSeconds": 2,
                    "securityContext": {
                        "runAsUser": USER,
                        "runAsGroup": USER,
                        "seccompProfile": { "type": "RuntimeDefault" },
                    },
                    "containers": [],
                    "volumes": [],
                },
            }),
        );
        let spec = pod["spec"].as_object_mut().ok_or(InvalidTemplate("spec"))?;
        spec.insert("restartPolicy".to_owned(), "Never".into());
        let volumes = spec["volumes"].as_array_mut();
        let volume = json!({ "name": VOLUME, "emptyDir": {} });
        add_named(volumes.ok_or(InvalidTemplate("spec.volumes"))?, volume);

        let is_root = spec["securityContext"]["runAsUser"] == 0;
        let containers = spec["containers"].as_array_mut();
        let containers = containers.ok_or(InvalidTemplate("spec.containers"))?;
        let is_ours =
            |container: &Value| container["name"] == CONTAINER || container["name"].is_null();
        let given = match containers.iter().position(is_ours) {
            Some(index) => containers.remove(index),
            None => json!({}),
        };
        containers.insert(0, container(given, table, is_root)?);
        Ok(Self {
            pod,
            is_users: table.pod.is_some(),
        })
    }

    /// A Job that the cluster ends after `deadline`, unless that is moved.
    pub fn job(&self, name: &str, image: Option<&str>, deadline: Duration) -> Result<Value, Error> {
        let mut pod = self.pod.clone();
        let container = &mut pod["spec"]["containers"][0];
        match image {
            Some(image) => container["image"] = image.into(),
            None if container["image"].is_string() => {}
            None => return Err(Error::NoImage),
        }
        Ok(json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": { "name": name, "labels": pod["metadata"]["labels"] },
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": deadline.as_secs(),
                "ttlSecondsAfterFinished": SECONDS_KEPT_AFTER_END,
                "template": pod,
            },
        }))
    }
}

fn container(
    mut container: Value,
    table: &RunnerSettings,
    is_root: bool,
) -> Result<Value, InvalidTemplate> {
    let invalid = || InvalidTemplate("spec.containers");
    if !container.is_object() {
        return Err(invalid());
    }
    let is_root = is_root || container["securityContext"]["runAsUser"] == 0;
    fill(
        &mut container,
        json!({
            "name": CONTAINER,
            "workingDir": FOLDER,
            "securityContext": {
                "runAsNonRoot": !is_root,
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"] },
            },
            "resources": { "requests": {} },
            "env": [],
            "volumeMounts": [],
        }),
    );
    // Kubernetes expands `$(NAME)` in a command, and takes `$$` for one `$`.
    container["command"] = json!(["bash", "-c", WATCHDOG.replace('$', "$$")]);
    container["args"] = json!([]);

    let limits = container["resources"]["limits"].clone();
    let requests = container.pointer_mut("/resources/requests");
    let requests = requests
        .and_then(Value::as_object_mut)
        .ok_or_else(invalid)?;
    for (name, setting, default) in [
        ("cpu", &table.cpu, "500m"),
        ("memory", &table.memory, "1Gi"),
    ] {
        if let Some(amount) = given(setting) {
            requests.insert(name.to_owned(), amount.into());
        } else if limits[name].is_null() {
            // With a limit and no request, Kubernetes requests the limit.
            requests.entry(name).or_insert(default.into());
        }
    }

    let env = container["env"].as_array_mut().ok_or_else(invalid)?;
    add_named(
        env,
        json!({ "name": "CONSORT_RUNNER_FOLDER", "value": FOLDER }),
    );
    if !is_root {
        // The image's own home is usually root's.
        add_named(
            env,
            json!({ "name": "HOME", "value": format!("{FOLDER}/home") }),
        );
    }
    let mounts = container["volumeMounts"]
        .as_array_mut()
        .ok_or_else(invalid)?;
    add_named(mounts, json!({ "name": VOLUME, "mountPath": FOLDER }));
    Ok(container)
}

/// Gives `value` the `defaults` that it lacks, at any depth.
fn fill(value: &mut Value, defaults: Value) {
    if value.is_null() {
        *value = defaults;
    } else if let (Value::Object(fields), Value::Object(defaults)) = (value, defaults) {
        for (name, default) in defaults {
            fill(fields.entry(name).or_insert(Value::Null), default);
        }
    }
}

/// Adds an item to a list, unless the user has one of that name.
fn add_named(list: &mut Vec<Value>, item: Value) {
    if list.iter().all(|other| other["name"] != item["name"]) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(table: &str) -> Result<Value, InvalidTemplate> {
        let template = Template::new(&toml::from_str(table).unwrap())?;
        let mut job = template.job("a", Some("node:22"), Duration::ZERO).unwrap();
        Ok(job["spec"]["template"]["spec"].take())
    }

    #[test]
    fn a_template_adds_to_the_defaults_and_leaves_the_pod_unprivileged() {
        let spec = spec(
            r#"
            cpu = "2"
            [pod.spec]
            nodeSelector = { pool = "builds" }
            containers = [
                { name = "database", image = "postgres" },
                { name = "work", resources = { limits = { memory = "512Mi" } } },
            ]"#,
        );

        let spec = spec.unwrap();
        assert_eq!(spec["nodeSelector"], json!({ "pool": "builds" }));
        assert_eq!(spec["automountServiceAccountToken"], false);
        assert_eq!(
            spec["containers"][1],
            json!({ "name": "database", "image": "postgres" })
        );
        let work = &spec["containers"][0];
        assert_eq!(work["image"], "node:22");
        assert_eq!(work["securityContext"]["runAsNonRoot"], true);
        let resources = json!({ "limits": { "memory": "512Mi" }, "requests": { "cpu": "2" } });
        assert_eq!(work["resources"], resources);
    }

    #[test]
    fn a_template_of_the_wrong_shape_is_refused() {
        for table in [
            "pod.spec = 1",
            "pod.spec.volumes = 'x'",
            "pod.spec.containers = [1]",
            "pod.spec.containers = [{ resources = 1 }]",
            "pod.spec.containers = [{ env = {} }]",
        ] {
            assert!(spec(table).is_err(), "{table}");
        }
    }
}
