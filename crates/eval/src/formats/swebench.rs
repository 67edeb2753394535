//! SWE-bench's instances. Their tests run in that benchmark's own images, so a check is the user's to add.
//!
//! The harness's loader at `7a21e05772` is known to read the predictions of `reference` for `pylint-dev__astroid-1268`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Task;

/// `hints_text` is left unread: it often holds the solution, and the benchmark's rules forbid it.
#[derive(Deserialize)]
pub(super) struct Instance {
    instance_id: String,
    repo: String,
    base_commit: String,
    problem_statement: String,
    patch: Option<String>,
    test_patch: Option<String>,
    check: Option<String>,
    setup: Option<String>,
    image: Option<String>,
    workdir: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

pub(super) fn task(instance: Instance) -> Task {
    let is_slug = instance.repo.split('/').count() == 2
        && !instance.repo.starts_with(['.', '/', '~'])
        && !instance.repo.contains(':');
    // Some true changes are to a project's test support, such as `django/test`.
    let changed = instance
        .patch
        .iter()
        .flat_map(|patch| patch.lines())
        .filter_map(|line| line.strip_prefix("+++ b/"));
    Task {
        id: instance.instance_id,
        repo: if is_slug {
            format!("https://github.com/{}.git", instance.repo)
        } else {
            instance.repo
        },
        commit: instance.base_commit,
        prompt: instance.problem_statement,
        check: instance.check,
        setup: instance.setup,
        image: instance.image,
        workdir: instance.workdir,
        env: instance.env,
        editable: changed.map(|path| path.trim_end().to_owned()).collect(),
        test_patch: instance.test_patch,
        reference: instance.patch,
        ..Task::default()
    }
}
