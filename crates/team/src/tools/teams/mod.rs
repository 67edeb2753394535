//! Tools that found and disband a team.

mod squad;

use std::sync::{Arc, atomic::AtomicUsize};

use consort_engine::{Context, Lane, ToolError, ToolOutput, ToolResult, TypedTool};
use consort_protocol::{AgentId, AgentStatus, Phase, TaskStatus, did_you_mean};
use consort_tools::lenient;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use squad::Squad;

use super::{names::own_names, task};
use crate::{
    Launcher, Team,
    job::{Charter, Outcome},
};

const MOST_TEAMMATES: usize = 32;
const LONGEST_NAME: usize = 32;
const COLORS: [&str; 6] = ["cyan", "magenta", "green", "yellow", "blue", "red"];

pub(super) struct TeamCreate(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateInput {
    team_name: String,
    /// The team's goal, which every teammate is told
    task: String,
    #[serde(deserialize_with = "lenient::list")]
    agents: Vec<Teammate>,
    /// Default true
    parallel: Option<bool>,
    #[serde(default, deserialize_with = "lenient::nullable")]
    run_in_background: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Teammate {
    name: String,
    role: Option<String>,
    /// Its first assignment, before any from the board
    task: Option<String>,
    tools: Option<Vec<String>>,
}

impl TypedTool for TeamCreate {
    type Input = CreateInput;
    const NAME: &'static str = "TeamCreate";
    const DESCRIPTION: &'static str = "Start named teammates, who claim the board's tasks as they become unblocked and can message each other. Each change is merged like a worker's. Returns when no task is left.";

    fn lane(&self, _: &CreateInput, _: &Context) -> Lane {
        Lane::Delegate
    }

    fn summary(&self, input: &CreateInput) -> String {
        format!(
            "{}: {}",
            input.team_name,
            input
                .agents
                .iter()
                .map(|agent| agent.name.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    async fn run(&self, input: CreateInput, context: Context) -> ToolResult {
        let team = &*self.0;
        let names: Vec<_> = input.agents.iter().map(|agent| slug(&agent.name)).collect();
        let distinct = names
            .iter()
            .enumerate()
            .all(|(at, name)| !name.is_empty() && !names[..at].contains(name));
        if !distinct
            || !(1..=MOST_TEAMMATES).contains(&names.len())
            || slug(&input.team_name).is_empty()
        {
            return Err(format!("A team needs a name, and 1 to {MOST_TEAMMATES} teammates with different names in ASCII letters or digits.").into());
        }
        context.permit_agent(squad::TEAMMATE).await?;
        for agent in &input.agents {
            own_names(agent.tools.as_deref(), squad::TEAMMATE, &context)?;
        }
        let isolated = task::can_isolate(team, Phase::Implementation, &context).await?;
        if !isolated && team.settings.launcher != Launcher::InProcess {
            context.notice("Outside git, teammates take turns in this process and get no panes.");
        }
        let ids_in = |team_name: &str| {
            names
                .iter()
                .map(|name| format!("{name}@{team_name}").as_str().into())
                .collect::<Vec<AgentId>>()
        };
        let founding = async {
            let board_was_empty = team
                .tasks()
                .iter()
                .all(|task| task.status != TaskStatus::Pending);
            Ok((
                team.board.add_team(&slug(&input.team_name), ids_in),
                board_was_empty,
            ))
        };
        let (name, board_was_empty): (String, bool) = context.remember("team", founding).await?;
        let ids = ids_in(&name);
        let shifts = ids
            .iter()
            .map(|id| team.start_shift(id, Phase::Implementation, true, &context))
            .collect::<Result<Vec<_>, _>>()?;
        let (lead, charter): (AgentId, _) = (
            name.as_str().into(),
            Charter {
                description: input.task.clone(),
                phase: Phase::Implementation,
                isolated,
                allow_test_changes: false,
            },
        );
        if input.run_in_background {
            team.detach(&lead, task::running(&lead, &charter), &context)
                .await;
        }
        let busy = AtomicUsize::new(ids.len());
        let squad = Squad {
            team,
            context: &context,
            input: &input,
            ids,
            isolated,
            board_was_empty,
            busy,
            floor: Default::default(),
        };
        let outcomes = join_all(
            shifts
                .into_iter()
                .enumerate()
                .map(|(place, shift)| squad.serve(place, shift)),
        )
        .await;
        let outcomes = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;

        let texts: Vec<_> = outcomes
            .iter()
            .map(|own| {
                own.iter()
                    .map(|outcome| outcome.text.as_str())
                    .collect::<Vec<_>>()
                    .join("\n\n")
            })
            .collect();
        let mut sections: Vec<_> = squad
            .ids
            .iter()
            .zip(&texts)
            .map(|(id, text)| {
                format!(
                    "## {id}\n{}",
                    if text.is_empty() {
                        "It had nothing to do."
                    } else {
                        text
                    }
                )
            })
            .collect();
        let open: Vec<_> = team
            .tasks()
            .into_iter()
            .filter(|task| task.status != TaskStatus::Completed)
            .map(|task| format!("{} [{}] {}", task.id, task.status.name(), task.subject))
            .collect();
        sections
            .extend((!open.is_empty()).then(|| format!("## Not completed\n{}", open.join("\n"))));
        let all_good = outcomes
            .iter()
            .flatten()
            .all(|outcome| outcome.status == AgentStatus::Completed);
        let (status, summary) = if all_good {
            (AgentStatus::Completed, "finished")
        } else {
            (AgentStatus::Failed, "finished, with failures")
        };
        let changed = outcomes
            .into_iter()
            .flatten()
            .flat_map(|outcome| outcome.changed)
            .collect();
        let whole = Outcome {
            changed,
            ..Outcome::new(status, summary, sections.join("\n\n"))
        };
        let member = |(place, (id, output)): (usize, (_, _))| json!({ "agent": id, "color": COLORS[place % COLORS.len()], "output": output });
        let value = json!({
            "team_name": name,
            "message": summary,
            "lead_agent_id": format!("team-lead@{name}"),
            "agents_spawned": squad.ids.len(),
            "parallel": input.parallel.unwrap_or(true),
            "results": squad.ids.iter().zip(&texts).enumerate().map(member).collect::<Vec<_>>(),
            "aggregated_output": whole.text,
        });
        Ok(ToolOutput {
            value,
            ..task::report(&lead, &charter, whole, input.run_in_background)
        })
    }
}

/// A name that is safe in ids, refs and pane titles.
fn slug(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words
        .collect::<Vec<_>>()
        .join("-")
        .chars()
        .take(LONGEST_NAME)
        .collect()
}

pub(super) struct TeamDelete(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteInput {
    team_name: String,
}

impl TypedTool for TeamDelete {
    type Input = DeleteInput;
    const NAME: &'static str = "TeamDelete";
    const DESCRIPTION: &'static str =
        "Stop a team's members and disband it. Unmerged work is kept.";

    fn lane(&self, _: &DeleteInput, _: &Context) -> Lane {
        Lane::Consult
    }

    fn summary(&self, input: &DeleteInput) -> String {
        input.team_name.clone()
    }

    async fn run(&self, input: DeleteInput, context: Context) -> ToolResult {
        let (team, name, teams) = (&*self.0, slug(&input.team_name), self.0.board.teams());
        let missing = || {
            format!(
                "There is no team `{name}`.{}",
                did_you_mean(
                    &name,
                    teams
                        .keys()
                        .map(String::as_str)
                        .filter(|known| *known != name)
                )
            )
        };
        let members = teams.get(&name).cloned().flatten().ok_or_else(missing)?;
        team.await_resumed(&name.as_str().into(), &context).await;
        let stopped: Vec<_> = members
            .iter()
            .filter(|id| team.dismiss(id, "Its team was disbanded.", &context))
            .collect();
        if !team
            .wait_until(&context, || {
                members.iter().all(|id| team.member(id).is_none())
            })
            .await
        {
            return Err(ToolError::Stopped);
        }
        team.board.remove_team(&name);
        let message = format!(
            "Team {name} is disbanded; {} of its members were still at work.",
            stopped.len()
        );
        Ok(ToolOutput::new(
            json!({ "success": true, "message": message, "team_name": name, "cancelled_agents": stopped }),
            message,
        ))
    }
}
