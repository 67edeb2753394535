//! A tool script's thread, and the handle through which it is driven.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    rc::Rc,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
        mpsc,
    },
};

use consort_common::lock;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    Delivery, LONGEST_SLEEP, LogLine, MAX_CALLS, MAX_CODE_BYTES, MAX_INPUT_LENGTH,
    MAX_RESULT_LENGTH, Pause, ScriptError, Start,
};
use crate::{
    Settings,
    disk::Answer,
    modules::Modules,
    problem::Failure,
    run::{self, LONGEST_LOG_LINE, MOST_LOG_LINES},
    vm::{self, Vm},
};

/// A running script. Dropping it interrupts the script, and frees its runtime.
pub struct ToolScript {
    steps: mpsc::Sender<Step>,
    outside: Arc<Outside>,
    abandoned: Arc<AtomicBool>,
}

/// A call of a method of `js/tool_script.js`.
struct Step {
    method: &'static str,
    input: String,
    reply: oneshot::Sender<Result<Pause, ScriptError>>,
}

/// All that a script reaches without a tool: the clock and the log.
#[derive(Default)]
struct Outside {
    now_ms: AtomicU64,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    untaken: Vec<LogLine>,
    written: usize,
}

impl ToolScript {
    /// Makes a runtime for the script, which [`begin`](Self::begin) then runs.
    pub fn new(start: &Start) -> Result<Self, ScriptError> {
        if start.code.len() > MAX_CODE_BYTES {
            return Err(ScriptError::TooLarge);
        }
        let (steps, receiver) = mpsc::channel();
        let script = Self {
            steps,
            outside: Arc::default(),
            abandoned: Arc::default(),
        };
        let start = start.clone();
        let outside = script.outside.clone();
        let abandoned = script.abandoned.clone();
        vm::spawn(move || serve(&start, &receiver, outside, abandoned))?;
        Ok(script)
    }

    /// Runs the script up to its first pause.
    pub async fn begin(&self, start: &Start) -> Result<Pause, ScriptError> {
        let input = json!({
            "code": start.code,
            "names": start.tool_names,
            "calls": MAX_CALLS,
            "inputLength": MAX_INPUT_LENGTH,
            "resultLength": MAX_RESULT_LENGTH,
            "sleepMs": LONGEST_SLEEP.as_millis(),
        });
        self.step("beginToolScript", &input, start.now_ms).await
    }

    /// Gives the script one result, and runs it up to its next pause.
    pub async fn deliver(&self, delivery: Delivery<'_>) -> Result<Pause, ScriptError> {
        self.step("deliver", &json!(delivery), delivery.now_ms)
            .await
    }

    /// The lines that it has logged since this was last called.
    pub fn take_log(&self) -> Vec<LogLine> {
        std::mem::take(&mut lock(&self.outside.log).untaken)
    }

    async fn step(
        &self,
        method: &'static str,
        input: &Value,
        now_ms: u64,
    ) -> Result<Pause, ScriptError> {
        self.outside.now_ms.store(now_ms, Ordering::Relaxed);
        let (reply, outcome) = oneshot::channel();
        let step = Step {
            method,
            input: input.to_string(),
            reply,
        };
        // A thread that has ended drops the step, and with it the reply.
        self.steps.send(step).ok();
        outcome.await.map_err(|_| ScriptError::Ended)?
    }
}

impl Drop for ToolScript {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

impl Outside {
    fn serve(&self, request: &str, subject: &str, detail: &str) -> Value {
        match request {
            "now" => return self.now_ms.load(Ordering::Relaxed).into(),
            "log" => lock(&self.log).write(subject, detail),
            _ => {}
        }
        Value::Null
    }
}

impl Log {
    fn write(&mut self, level: &str, line: &str) {
        self.written += 1;
        if self.written <= MOST_LOG_LINES {
            self.untaken.push(LogLine {
                level: level.to_owned(),
                text: line.chars().take(LONGEST_LOG_LINE).collect(),
            });
        } else if self.written == MOST_LOG_LINES + 1 {
            self.untaken.push(LogLine {
                level: "warn".to_owned(),
                text: "Further lines of this script are dropped.".to_owned(),
            });
        }
    }
}

fn serve(
    start: &Start,
    steps: &mpsc::Receiver<Step>,
    outside: Arc<Outside>,
    abandoned: Arc<AtomicBool>,
) {
    // It has no modules, no variables and no files.
    let settings = Arc::new(Settings {
        cache_dir: PathBuf::new(),
        project_root: start.root.clone(),
        env: BTreeMap::new(),
        read: Arc::new(|_| false),
    });
    let modules = Rc::new(Modules::new(settings.clone(), |_| Answer::Missing));
    let world = Box::new(move |request: &str, subject: &str, detail: &str| {
        Ok(outside.serve(request, subject, detail))
    });
    let vm = Vm::new(modules, world, start.limits.memory, start.seed, abandoned);
    let run = |step: &Step| -> Result<Pause, Failure> {
        let vm = vm.as_ref().map_err(Failure::clone)?;
        let pause = vm.call(step.method, &step.input, None, start.limits.step_time)?;
        serde_json::from_value(pause)
            .map_err(|error| format!("A value is not usable: {error}.").into())
    };
    for step in steps {
        let outcome =
            run(&step).map_err(|failure| ScriptError::Failed(run::report(&failure, &settings)));
        let has_failed = outcome.is_err();
        if step.reply.send(outcome).is_err() || has_failed {
            return;
        }
    }
}
