//! `consort login`.

use std::{
    io::{self, IsTerminal, Read},
    process::ExitCode,
};

use consort::{
    Client,
    models::{PROVIDERS, Provider},
    protocol::did_you_mean,
};

use super::print;
use crate::failure::Failure;

const MOST_PASTED_BYTES: u64 = 16 << 10;

#[derive(clap::Args)]
pub struct LoginArgs {
    /// Whose key to save. OpenRouter signs in through the browser; the others take a pasted key
    #[arg(default_value = "openrouter")]
    provider: String,
    /// Paste a key, or give it on standard input, for OpenRouter too
    #[arg(long)]
    key: bool,
    /// Sign in from a browser on another machine, and paste the code that it shows
    #[arg(long, conflicts_with = "key")]
    no_browser: bool,
}

pub async fn login(client: &Client, args: LoginArgs) -> Result<ExitCode, Failure> {
    let provider = Provider::find(&args.provider).ok_or_else(|| {
        let ids: Vec<_> = PROVIDERS.iter().map(|provider| provider.id).collect();
        // The argument is not repeated, because it may be a key.
        Failure::usage(format!(
            "There is no such provider.{} Providers: {}.",
            did_you_mean(&args.provider, ids.clone()),
            ids.join(", ")
        ))
    })?;
    let key = if provider.id != "openrouter" || args.key {
        let source = provider
            .key_url
            .map(|url| format!(" (from {url})"))
            .unwrap_or_default();
        pasted(&format!("Your {} key{source}: ", provider.title))?
    } else if args.no_browser {
        let login = client
            .models()
            .begin_pasted_login()
            .map_err(Failure::failed)?;
        eprintln!("Open this page in any browser:\n{}", login.url());
        login
            .finish(pasted("The code that it shows: ")?.trim())
            .await
            .map_err(Failure::failed)?
    } else {
        let login = client
            .models()
            .begin_login()
            .await
            .map_err(Failure::failed)?;
        eprintln!(
            "Sign in on this page. With no browser here, use --no-browser; to paste a key, --key.\n{}",
            login.url()
        );
        if io::stderr().is_terminal() {
            let _ = open::that_detached(login.url());
        }
        login.finish().await.map_err(Failure::failed)?
    };
    let path = client.save_key(provider, &key)?;
    let shadowed = std::env::var_os(provider.key_variable).is_some_and(|value| !value.is_empty());
    let caveat = if shadowed {
        format!(
            " {} is set, and is used instead until you unset it.",
            provider.key_variable
        )
    } else {
        String::new()
    };
    print(&format!(
        "Saved your {} key in {}.{caveat} `consort doctor` checks it.",
        provider.title,
        path.display()
    ))
}

/// One line, which a terminal does not show.
fn pasted(prompt: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(prompt);
    }
    let mut line = String::new();
    io::BufRead::read_line(&mut io::stdin().lock().take(MOST_PASTED_BYTES), &mut line)?;
    Ok(line.trim_start_matches('\u{feff}').to_owned())
}
