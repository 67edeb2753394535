//! The thread of one run. It ends, and frees its runtime, when the generator does or the program is dropped.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::Receiver,
    },
    thread,
    time::{Duration, Instant},
};

use consort_protocol::{HostRequest, Instruction, ProgramHost, ProgramInput};
use serde_json::{Map, Value, json};

use crate::{
    Settings,
    disk::{Answer, Seen},
    history::Lent,
    inspect::{file_answer, file_query},
    instruction::{advice, instruction},
    modules::Modules,
    problem::Failure,
    program::{Script, State, Turn},
    request::RequestError,
    vm::{StateReader, Vm},
};

/// How long timers may wait between two yields.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// How many lines a script may log between two yields.
pub(crate) const MOST_LOG_LINES: usize = 1_000;
pub(crate) const LONGEST_LOG_LINE: usize = 10_000;

/// A running script's way out: its host, for the length of one resumption.
struct Outside {
    settings: Arc<Settings>,
    seen: Arc<Seen>,
    abandoned: Arc<AtomicBool>,
    host: RefCell<Option<Arc<dyn ProgramHost>>>,
    /// Whether modules' top levels are running again, to rebuild what the generator closes over.
    loading: Cell<bool>,
    now: RefCell<Option<Result<Value, RequestError>>>,
    waited: Cell<Duration>,
    logged: Cell<usize>,
}

impl Outside {
    fn serve(&self, request: &str, subject: &str, detail: &str) -> Result<Value, RequestError> {
        let host = self.host.borrow().clone().ok_or(RequestError::Stopped)?;
        let loading = self.loading.get();
        // A module's top level gets the answers that it got when the agent was loaded.
        if loading
            && let Some(query) = file_query(request, subject)
            && let Some(answer) = self.seen.get(&query)
        {
            return file_answer(&query, answer.clone());
        }
        let path = || self.settings.shorten(subject);
        let ask = |request| host.request(request).map_err(RequestError::Host);
        match request {
            "kind" => ask(HostRequest::Kind(path())),
            "read" => ask(HostRequest::Read(path())),
            "list" => ask(HostRequest::List(path())),
            "write" | "remove" if loading => Err(RequestError::WriteWhileLoading),
            "write" => ask(HostRequest::Write(path(), detail.to_owned())),
            "remove" => ask(HostRequest::Remove(path())),
            "now" => {
                let mut resumed_at = self.now.borrow_mut();
                let resumed_at = resumed_at
                    .get_or_insert_with(|| ask(HostRequest::Now))
                    .clone()?;
                let waited = self.waited.get().as_millis() as u64;
                Ok(json!(resumed_at.as_u64().unwrap_or_default() + waited))
            }
            "sleep" if !loading => {
                self.sleep(Duration::from_millis(subject.parse().unwrap_or(u64::MAX)))
            }
            "log" => {
                self.log(&*host, subject, detail);
                Ok(Value::Null)
            }
            _ => Ok(Value::Null),
        }
    }

    fn log(&self, host: &dyn ProgramHost, level: &str, line: &str) {
        let earlier_lines = self.logged.replace(self.logged.get() + 1);
        if earlier_lines < MOST_LOG_LINES {
            let line: String = line.chars().take(LONGEST_LOG_LINE).collect();
            host.log(level, &line);
        } else if earlier_lines == MOST_LOG_LINES {
            host.log(
                "warn",
                "Further lines are dropped until the script next yields.",
            );
        }
    }

    /// Lets go of the host, and starts the clock and the counts afresh.
    fn end_resumption(&self) {
        self.host.take();
        self.now.take();
        self.waited.take();
        self.logged.take();
    }

    fn sleep(&self, time: Duration) -> Result<Value, RequestError> {
        self.waited.set(self.waited.get().saturating_add(time));
        if self.waited.get() > LONGEST_WAIT {
            return Err(RequestError::WaitTooLong);
        }
        let start = Instant::now();
        while start.elapsed() < time && !self.abandoned.load(Ordering::Relaxed) {
            thread::park_timeout(time.saturating_sub(start.elapsed()));
        }
        Ok(Value::Null)
    }
}

struct Run<'a> {
    script: &'a Script,
    input: &'a ProgramInput,
    outside: Rc<Outside>,
    lent: Rc<RefCell<Lent>>,
    vm: Option<Vm>,
}

pub(crate) fn serve(
    script: &Script,
    input: &ProgramInput,
    turns: &Receiver<Turn>,
    abandoned: Arc<AtomicBool>,
) {
    let outside = Rc::new(Outside {
        settings: script.settings.clone(),
        seen: script.seen.clone(),
        abandoned,
        host: RefCell::default(),
        loading: Cell::new(true),
        now: RefCell::default(),
        waited: Cell::default(),
        logged: Cell::new(0),
    });
    let mut run = Run {
        script,
        input,
        outside: outside.clone(),
        lent: Rc::default(),
        vm: None,
    };
    for Turn {
        input,
        state,
        host,
        reply,
    } in turns
    {
        outside.host.replace(Some(host.clone()));
        let outcome = run.resume(&input, state);
        if let Ok(Some(instruction)) = &outcome
            && let Some(advice) = advice(instruction)
        {
            host.log("warn", advice);
        }
        drop(host);
        outside.end_resumption();
        let ended = !matches!(outcome, Ok(Some(_)));
        if reply.send(outcome).is_err() || ended {
            return;
        }
    }
}

impl Run<'_> {
    fn resume(&mut self, input: &str, state: State) -> Result<Option<Instruction>, Failure> {
        let vm = match self.vm.take() {
            Some(vm) => vm,
            None => self.start()?,
        };
        let time = self.script.limits.step_time;
        let state = self.reader(state);
        let vm = self.vm.insert(vm);
        let mut step = vm.call("resume", input, Some(state), time)?;
        if step["done"] == true {
            return Ok(None);
        }
        let mut instruction =
            instruction(step["value"].take()).map_err(|error| error.to_string())?;
        self.lent.borrow().take_back(&mut instruction);
        Ok(Some(instruction))
    }

    fn start(&self) -> Result<Vm, Failure> {
        let Script {
            settings,
            limits,
            origin,
            seen,
        } = self.script;
        let seen = seen.clone();
        let outside = self.outside.clone();
        let modules = Modules::new(settings.clone(), move |query| {
            seen.get(&query).cloned().unwrap_or(Answer::Missing)
        });
        let world = Box::new(move |request: &str, subject: &str, detail: &str| {
            outside.serve(request, subject, detail)
        });
        let vm = Vm::new(
            Rc::new(modules),
            world,
            limits.memory,
            self.input.seed,
            self.outside.abandoned.clone(),
        )?;
        let ProgramInput {
            prompt,
            params,
            model,
            ..
        } = self.input;
        let input = json!({ "origin": origin, "prompt": prompt, "params": params, "model": model });
        vm.call(
            "prepare",
            &input.to_string(),
            None,
            limits.load_time.max(limits.step_time),
        )?;
        self.outside.loading.set(false);
        Ok(vm)
    }

    fn reader(&self, state: State) -> StateReader {
        let lent = self.lent.clone();
        Box::new(move |field| {
            let json = match field {
                "messageHistory" => {
                    lent.borrow_mut().lend(&state.history);
                    serde_json::to_string(&state.history)
                }
                "systemPrompt" => serde_json::to_string(&state.system_prompt),
                "toolDefinitions" => {
                    let tools = state.tools.iter().map(|tool| {
                        (
                            tool.name.clone(),
                            json!({ "description": tool.description, "inputSchema": tool.input_schema }),
                        )
                    });
                    serde_json::to_string(&tools.collect::<Map<_, _>>())
                }
                _ => serde_json::to_string(&state.output),
            };
            json.unwrap_or_default()
        })
    }
}

/// A failure with its hint and its stack, for the agent's parent and the user.
pub(crate) fn report(failure: &Failure, settings: &Settings) -> String {
    let mut text = failure.message.clone();
    if let Some(hint) = &failure.hint {
        text += &format!(" {hint}");
    }
    for frame in &failure.frames {
        let place = format!("{}:{}", settings.shorten(&frame.path), frame.line);
        text += &match frame.function.as_str() {
            "" => format!("\n    at {place}"),
            function => format!("\n    at {function} ({place})"),
        };
    }
    text
}
