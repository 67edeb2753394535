//! Which sandbox commands get, given the system and what the user has agreed to.

use consort_exec::Shell;
use consort_policy::SandboxKind;
use consort_protocol::Error;

use crate::Host;

/// Whether the user accepts the basic sandbox, if they have said.
fn decision(host: &dyn Host) -> Option<bool> {
    match host.config().settings.permissions.sandbox {
        Some(kind) => Some(kind == SandboxKind::Basic),
        None => host.shared().accepts_basic_sandbox.get().copied(),
    }
}

/// The sandbox that commands get, or why they get none.
pub fn sandbox_kind(host: &dyn Host, shell: &Shell) -> Result<SandboxKind, Error> {
    let Err(full) = shell.sandbox_support() else {
        return Ok(SandboxKind::Full);
    };
    let mut reason = full.reason;
    match (shell.basic_sandbox_support(), decision(host)) {
        (Ok(_), Some(true)) => return Ok(SandboxKind::Basic),
        (Ok(_), _) => reason += ". --sandbox basic gives a weaker one",
        (Err(basic), Some(true)) => {
            reason += &format!(". Nor can the basic one be had: {}", basic.reason);
        }
        (Err(_), _) => {}
    }
    Err(Error::failed(reason))
}

/// What the user would agree to, if they are still to be asked.
pub(super) fn terms(host: &dyn Host, shell: &Shell) -> Option<String> {
    if decision(host).is_some() || shell.sandbox_support().is_ok() {
        return None;
    }
    let basic = shell.basic_sandbox_support().ok()?;
    let mut terms =
        "The full sandbox cannot be had here (see `consort doctor`). The basic one confines \
        writes to the project and closes credentials and the network, but:"
            .to_owned();
    for lack in basic.lacks {
        terms += &format!("\n- {lack}");
    }
    Some(terms + "\nYes is saved for every project. After no, each command asks.")
}

/// A yes is saved. A no lasts until consort exits.
pub(super) fn decide(host: &dyn Host, is_accepted: bool) -> Result<(), Error> {
    host.shared()
        .accepts_basic_sandbox
        .get_or_init(|| is_accepted);
    if !is_accepted {
        return Ok(());
    }
    let keys = ["permissions", "sandbox"];
    consort_config::save_setting(host.config().folders(), &keys, SandboxKind::Basic.name())
}
