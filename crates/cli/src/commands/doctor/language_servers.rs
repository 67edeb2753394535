//! The report's rows about language servers. None is started.

use consort::Client;
use consort_diagnostics::{Availability, Machine, definitions};

use super::{Report, Verdict};

const SUBJECT: &str = "diagnostics";

impl Report {
    pub(super) fn check_language_servers(&mut self, client: &Client) {
        let settings = &client.settings().diagnostics;
        let definitions = definitions(settings);
        if definitions.is_empty() {
            self.add(Verdict::Ok, SUBJECT, "switched off");
            return;
        }
        let machine = Machine {
            root: client.root().to_owned(),
            added_folders: client.added_folders().to_vec(),
            is_trusted: client.is_trusted(),
            env: client.command_env().to_vec(),
        };
        let mut missing = Vec::new();
        for definition in &definitions {
            let name = definition.name.as_str();
            match definition.locate(&machine) {
                Availability::Ready(installation) => {
                    let mut detail = format!("{name}, at {}", installation.program.display());
                    if client.permissions() == consort::Mode::Ask {
                        let command = installation.command_as_written();
                        detail += &format!("; in `ask` mode it needs the rule `Bash({command})`");
                    }
                    self.add(Verdict::Ok, SUBJECT, detail);
                }
                Availability::NeedsTrust(reason) => {
                    let detail = format!("{name} waits for `consort trust`, because {reason}");
                    self.add(Verdict::Warning, SUBJECT, detail);
                }
                Availability::Missing if settings.servers.contains_key(name) => {
                    let detail = format!("{name} is configured, but its program was not found");
                    self.add(Verdict::Warning, SUBJECT, detail);
                }
                Availability::Missing => missing.push(name),
            }
        }
        if !missing.is_empty() {
            let detail = format!("not installed: {}", missing.join(", "));
            self.add(Verdict::Ok, SUBJECT, detail);
        }
    }
}
