//! The one permission check, and the other ways in which a call waits for the user.

use consort_common::LogError;
use consort_policy::{Access, Confinement, Named, Request, Rule, Verdict};
use consort_protocol::{Answer, Decision, FileChange, PendingCall, Question, ToolKind};

use crate::{
    Context, ToolError,
    approvals::{Approval, QueueHead, Ruling},
    conversation_rules, lock,
};

impl Context {
    /// The permission check. It asks the user if the policy says so, and tells how a command must be confined.
    pub async fn permit(&self, access: &Access) -> Result<Confinement, ToolError> {
        if Self::wants_sandbox(access) {
            self.offer_basic_sandbox().await?;
        }
        let mut head = None;
        loop {
            match self.judge(access) {
                Verdict::Allow(confinement) => {
                    if matches!(access, Access::Command { .. }) {
                        self.tell_if_unconfined(confinement);
                    }
                    return Ok(confinement);
                }
                Verdict::Deny(reason) => {
                    return Err(ToolError::Failed(format!("Refused: {reason}")));
                }
                Verdict::Ask(request) => match &head {
                    Some(head) => return self.ask_permission(head, access, request).await,
                    // The user's answers to the agents ahead may add a rule, so the policy is asked again afterwards.
                    None => head = Some(self.time_user_wait(self.join_approval_queue()).await?),
                },
            }
        }
    }

    fn judge(&self, access: &Access) -> Verdict {
        let site = self.site();
        let consents = self.consents();
        let read_only = self.scope.read_only;
        let verdict = if let Some(reason) = self.scope.handle.refusal(&site.policy, access) {
            Verdict::Deny(reason)
        } else if consents.is_empty() {
            site.policy.judge(access, read_only, &*site.environment)
        } else {
            site.policy
                .consenting(&consents)
                .judge(access, read_only, &*site.environment)
        };
        tracing::debug!(
            agent = %self.agent_id(),
            call = self.call_id,
            access = access_name(access),
            verdict = verdict_name(&verdict),
            "permission verdict"
        );
        verdict
    }

    pub(crate) async fn join_approval_queue(&self) -> Result<QueueHead<'_>, ToolError> {
        self.scope.turn.approvals.join(&self.scope.handle).await
    }

    async fn ask_permission(
        &self,
        head: &QueueHead<'_>,
        access: &Access,
        request: Request,
    ) -> Result<Confinement, ToolError> {
        let site = self.site();
        let lasts = site.policy.approval_lasts(access);
        let approval = Approval {
            action: request.action.clone(),
            reason: request.reason.clone(),
            rules: request.rules.iter().map(ToString::to_string).collect(),
            lasts,
            call: self.pending_call(access).await,
        };
        let Some(ruling) = self.time_user_wait(head.ask_approval(approval)).await? else {
            return Err(self.refuse_unattended(&request));
        };
        let decision = ruling.decision;
        tracing::debug!(agent = %self.agent_id(), call = self.call_id, ?decision, "the user's decision");
        let is_for_connection = matches!(access, Access::Network(_));
        match decision {
            Decision::Once if lasts => self.allow_for_conversation(&request.rules),
            Decision::Conversation => self.allow_for_conversation(&request.rules),
            Decision::Once => {
                // The call's own result must show the secret that the user has just let it read.
                let reads_secret = matches!(access, Access::Read(path) if site.policy.hides(path));
                if reads_secret {
                    lock(&self.live.consents).extend(request.rules);
                }
            }
            Decision::Everywhere if is_for_connection => {
                site.policy.allow(&request.rules);
                self.report_unsaved(site.environment.save_rules_everywhere(&request.rules, &[]));
            }
            Decision::Always | Decision::Everywhere => {
                site.policy.allow(&request.rules);
                self.report_unsaved(site.environment.save_rules(&request.rules));
            }
            Decision::Deny | Decision::Never => {
                if is_for_connection && decision == Decision::Never {
                    site.policy.refuse_connections(&request.rules);
                    self.report_unsaved(
                        site.environment.save_rules_everywhere(&[], &request.rules),
                    );
                }
                return Err(ruling.refusal_for_model());
            }
        }
        Ok(request.confinement)
    }

    fn allow_for_conversation(&self, rules: &[Rule]) {
        self.site().policy.allow(rules);
        conversation_rules::save(&self.scope.turn.shared, rules);
    }

    fn report_unsaved(&self, saved: Result<(), consort_protocol::Error>) {
        if let Err(error) = saved {
            self.notice(&format!(
                "The rule holds for now, but was not saved: {error}"
            ));
        }
    }

    /// The running call, if `access` is what the call is for. A secret file or a port that it also needs is not.
    async fn pending_call(&self, access: &Access) -> Option<PendingCall> {
        let description = &self.accepted.as_ref()?.description;
        let is_for_call = match access {
            Access::Write(_) => description.kind == ToolKind::Edit,
            Access::Command { command, .. } => description.command() == Some(command),
            Access::Tool(_) | Access::Foreign { .. } => true,
            _ => false,
        };
        if !is_for_call {
            return None;
        }
        let mut overwrite = None;
        if let Access::Write(path) = access
            && let [edit] = description.edits()
            && let FileChange::Write { content } = &edit.change
        {
            let environment = &self.site().environment;
            let comparing = environment.overwrite(path, content, self.redactor());
            overwrite = self.stop().run_until_cancelled(comparing).await.flatten();
        }
        Some(PendingCall {
            tool_call_id: self.call_id.clone(),
            description: description.clone(),
            overwrite,
        })
    }

    /// Whether this call may start agents of a type. The answer holds for the whole call, so a tool can ask before
    /// it prepares for an agent.
    pub async fn permit_agent(&self, id: &str) -> Result<(), ToolError> {
        if !lock(&self.live.permitted_agents)
            .iter()
            .any(|known| known == id)
        {
            self.permit(&Access::Named(Named::Agent, id.to_owned()))
                .await?;
            lock(&self.live.permitted_agents).push(id.to_owned());
        }
        Ok(())
    }

    fn refuse_unattended(&self, request: &Request) -> ToolError {
        let flags: Vec<_> = request
            .rules
            .iter()
            .map(|rule| format!("--allow '{}'", rule.to_string().replace('\'', r"'\''")))
            .collect();
        let flags = if flags.is_empty() {
            "--permissions full".to_owned()
        } else {
            flags.join(" ")
        };
        let Request { action, reason, .. } = request;
        let reason = reason.trim_end_matches('.');
        self.notice(&format!(
            "Refused for {}: {action} ({reason}). To permit it: {flags}",
            self.agent_id()
        ));
        ToolError::Failed(format!(
            "Refused: this needs the user's approval ({reason}), and nobody is there to give it. {flags} would permit it. \
             Go on without it, and say so in your answer."
        ))
    }

    /// Puts questions to the user. `None` means that nobody is there; no answers, that the user skipped them.
    pub async fn ask_user(
        &self,
        questions: Vec<Question>,
    ) -> Result<Option<Vec<Answer>>, ToolError> {
        let asking = async {
            self.join_approval_queue()
                .await?
                .ask_questions(questions)
                .await
        };
        self.time_user_wait(asking).await
    }

    /// Asks the user to approve something that no rule can cover. False if they refuse, or nobody is there.
    pub async fn confirm(&self, action: String, reason: String) -> Result<bool, ToolError> {
        let approval = Approval {
            action,
            reason,
            ..Approval::default()
        };
        let asking = async {
            self.join_approval_queue()
                .await?
                .ask_approval(approval)
                .await
        };
        let Some(ruling) = self.time_user_wait(asking).await? else {
            return Ok(false);
        };
        self.pass_on(&ruling);
        Ok(ruling.decision.allows())
    }

    /// Where a refusal is no call's result, the agent gets what the user wants instead as their message.
    pub(crate) fn pass_on(&self, ruling: &Ruling) {
        if let Some(text) = &ruling.instead {
            let sent = self.scope.turn.steer(self.agent_id(), text);
            sent.log_error("pass on what the user wants instead");
        }
    }
}

/// The log gets only the kind of an access, because a command or an address may hold a secret.
fn access_name(access: &Access) -> &'static str {
    match access {
        Access::Read(_) => "read",
        Access::Write(_) => "write",
        Access::Command { .. } => "command",
        Access::Tool(_) | Access::Foreign { .. } => "tool",
        _ => "other",
    }
}

fn verdict_name(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Allow(_) => "allow",
        Verdict::Ask(_) => "ask",
        Verdict::Deny(_) => "deny",
    }
}
