//! Runs one request in the current folder.

#[tokio::main]
async fn main() -> Result<(), consort::Error> {
    let client = consort::Client::builder().build()?;
    let outcome = client.prompt("Explain what this project does.").await?;
    println!("{}", outcome.text()?);
    Ok(())
}
