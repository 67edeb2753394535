//! Gives the lead a tool, and gets its answer as a struct.

use consort::{Client, CustomTool, schemars};
use serde::Deserialize;

#[derive(Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// The ticket's number
    ticket: u32,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Triage {
    /// The file that most likely holds the fault
    file: String,
    urgent: bool,
}

#[tokio::main]
async fn main() -> Result<(), consort::Error> {
    let read_ticket = CustomTool::new(
        "read_ticket",
        "Read a ticket of the bug tracker.",
        async |input: Lookup| match input.ticket {
            7 => Ok("Signing in fails when the address has a capital letter."),
            other => Err(format!("There is no ticket {other}.").into()),
        },
    )?;
    let client = Client::builder().tool(read_ticket).build()?;

    let triage: Triage = client.prompt("Triage ticket 7.").output().await?;
    println!("{} (urgent: {})", triage.file, triage.urgent);
    Ok(())
}
