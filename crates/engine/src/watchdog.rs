use std::time::Duration;

use consort_common::clock;
use consort_protocol::Event;
use tokio::time::Instant;

use crate::tree::Tree;

const REPORT_EVERY: Duration = Duration::from_secs(30);

/// Reports silent agents, and stops a child that stays silent past the limit. Never returns.
pub(crate) async fn watch(tree: &Tree) -> std::convert::Infallible {
    let deadline = tree.shared.limits.silence;
    let period = REPORT_EVERY.min(deadline / 2);
    loop {
        let began = Instant::now();
        tokio::time::sleep(period).await;
        let was_paused = clock::overslept(began, period);
        for handle in tree.live_agents() {
            // Nobody could give a sign of life while the machine slept.
            if was_paused {
                handle.touch();
            }
            let Some((activity, since)) = handle.silence() else {
                continue;
            };
            let (idle, agent_id) = (since.elapsed(), handle.id.clone());
            if idle >= deadline && !agent_id.is_root() {
                handle.cancel(format!(
                    "Stopped after {} s with no sign of life in: {activity}",
                    idle.as_secs()
                ));
            } else if idle >= period {
                let usage = tree.usage_of(&agent_id);
                tree.emit(Event::Idle {
                    agent_id,
                    activity,
                    idle_seconds: idle.as_secs(),
                    usage,
                });
            }
        }
    }
}
