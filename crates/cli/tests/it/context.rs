//! Pruning, the prompt cache and the finder's place in a conversation.

mod cache;
mod finder;
mod first_request;
mod keeping;
mod pruning;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use consort_testkit::{Flavor, Reply, Repo, Request};

use crate::world::{Ran, World, agent_of};

/// One service for each wire protocol.
const PROTOCOLS: [Flavor; 4] = [
    Flavor::Anthropic,
    Flavor::OpenAi,
    Flavor::Gemini,
    Flavor::Compatible,
];
const NOTES: &str = "Learned: the notes of the fast model.";
const FILES: usize = 12;
const SUMMARY: &str = "<conversation_summary>";

fn file(number: usize) -> String {
    format!("f{}.txt", number % FILES)
}

/// What only a whole reading of that file shows.
fn middle_of(number: usize) -> String {
    format!("{} line 50 ", file(number))
}

/// Files of about 1,500 tokens each.
fn project() -> Repo {
    let repo = Repo::plain(&[]);
    for name in (0..FILES).map(file) {
        repo.write(
            &name,
            (0..100)
                .map(|line| format!("{name} line {line} {}\n", "word ".repeat(9)))
                .collect::<String>(),
        );
    }
    repo
}

fn is_summary(request: &Request) -> bool {
    request.system.starts_with("You write the working notes")
}

/// The script gets every request but the summariser's, with the number of its agent's earlier ones. All children
/// share one count.
fn scripted(script: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static) -> World {
    summarised_by(|| Reply::say(NOTES), script)
}

fn summarised_by(
    summary: fn() -> Reply,
    script: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static,
) -> World {
    let lead_steps = AtomicUsize::new(0);
    let child_steps = AtomicUsize::new(0);
    World::new(project(), move |request| {
        if is_summary(request) {
            return summary();
        }
        let count = if agent_of(request) == "lead" {
            &lead_steps
        } else {
            &child_steps
        };
        script(count.fetch_add(1, Ordering::Relaxed), request)
    })
}

/// A step that thinks and reads a file.
fn reading_step(step: usize) -> Reply {
    Reply::new()
        .reasoning(format!("Step {step}."))
        .call("read_files", serde_json::json!({ "paths": [file(step)] }))
}

/// A step with so many words of its own that handles cannot make up for them.
fn verbose_step(step: usize) -> Reply {
    let words = format!("Remark {step}: {}", "and so on ".repeat(400));
    Reply::new()
        .reasoning("Hm.")
        .text(words)
        .call("read_files", serde_json::json!({ "paths": [file(step)] }))
}

/// So many steps of one kind, and then the end.
fn steps(
    count: usize,
    kind: fn(usize) -> Reply,
) -> impl Fn(usize, &Request) -> Reply + Send + Sync {
    move |step, _| {
        if step < count {
            kind(step)
        } else {
            Reply::say("Done.")
        }
    }
}

/// The arguments of a headless run with little room.
const SMALL_CONTEXT: [&str; 3] = ["-p", "--max-context-tokens", "12000"];

impl World {
    fn run_in_small_context(&self, args: &[&str]) -> Ran {
        self.run(&[&SMALL_CONTEXT, args].concat())
    }

    fn summaries(&self) -> usize {
        self.provider
            .requests()
            .iter()
            .filter(|request| is_summary(request))
            .count()
    }

    fn steps_of(&self, agent: &str) -> Vec<Arc<Request>> {
        self.requests_of(agent)
            .into_iter()
            .filter(|request| !is_summary(request))
            .collect()
    }

    /// How often an agent's request did not extend the one before.
    fn rewrites(&self, agent: &str) -> usize {
        self.steps_of(agent)
            .windows(2)
            .filter(|pair| !pair[1].extends(&pair[0]))
            .count()
    }

    fn largest_request(&self) -> u64 {
        self.provider
            .requests()
            .iter()
            .map(|request| request.usage().prompt())
            .max()
            .unwrap()
    }

    fn define(&self, id: &str, fields: &str) {
        let tools = "toolNames: ['read_files'], systemPrompt: 'Read.'";
        self.repo.write(
            &format!(".agents/{id}.ts"),
            format!("export default {{ id: '{id}', {tools}, {fields} }}"),
        );
    }
}

#[track_caller]
fn assert_request_has(request: &Request, pieces: &[&str]) {
    for piece in pieces {
        assert!(
            request.contains(piece),
            "{piece:?} is not in {:#?}",
            request.user_texts()
        );
    }
}

/// The number in the first handle of a text.
fn handle_in(text: &str) -> u32 {
    text.split_once("recall ")
        .unwrap()
        .1
        .split([' ', ')'])
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

fn recall(handle: u32) -> Reply {
    Reply::tool("recall", serde_json::json!({ "handle": handle }))
}
