//! `consort tasks`.

use std::process::ExitCode;

use consort::{Client, protocol::Task};

use super::{print, print_exactly};
use crate::{
    failure::Failure,
    text::{one_line, table},
};

#[derive(clap::Args)]
pub struct TasksArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn tasks(client: &Client, args: TasksArgs) -> Result<ExitCode, Failure> {
    let row = |task: &Task| {
        let owner = task.owner.clone().unwrap_or_default();
        vec![
            format!("{:.8}", task.id),
            task.status.name().to_owned(),
            one_line(&owner, 30),
            one_line(&task.subject, 80),
        ]
    };
    match client.tasks().await? {
        tasks if args.json => {
            print_exactly(&serde_json::to_string_pretty(&tasks).map_err(Failure::failed)?)
        }
        tasks if tasks.is_empty() => print("The latest conversation has no tasks."),
        tasks => print(&table(
            &tasks.iter().map(row).collect::<Vec<_>>(),
            usize::MAX,
        )),
    }
}
