//! One QuickJS runtime, with its limits. Every file that loads and every run has its own, so that no script can change
//! another's globals, use up its heap or keep it waiting. Only JSON text crosses the border.

use std::{
    cell::Cell,
    io,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rquickjs::{
    Coerced, Context, Ctx, Exception, Function, Object, Persistent, Promise, Runtime,
    context::EvalOptions, qjs,
};
use serde_json::{Value, json};

use crate::{
    modules::Modules,
    problem::{Failure, Frame},
    request::RequestError,
    tool_script,
};

const SCRIPT_STACK: usize = 4 << 20;
const THREAD_STACK: usize = 4 * SCRIPT_STACK;
const MOST_FRAMES: usize = 8;
const LONGEST_MESSAGE: usize = 4_000;

/// Parts of one function, in order.
const PRELUDE: &str = concat!(
    "(function (native, evaluate, settings) { 'use strict';\n",
    include_str!("js/globals.js"),
    include_str!("js/loader.js"),
    include_str!("js/definitions.js"),
    include_str!("js/tool_script.js"),
    include_str!("js/driver.js"),
    "\n})"
);

fn builtin(name: &str) -> Option<&'static str> {
    Some(match name {
        "fs" => include_str!("js/builtins/fs.js"),
        "path" => include_str!("js/builtins/path.js"),
        "url" => include_str!("js/builtins/url.js"),
        "lodash" => include_str!("js/builtins/lodash.js"),
        "clone" => include_str!("js/builtins/clone.js"),
        "small" => include_str!("js/builtins/small.js"),
        _ => return None,
    })
}

/// Answers a script's requests, other than for modules: a name and two arguments.
pub(crate) type World = dyn Fn(&str, &str, &str) -> Result<Value, RequestError>;

/// Gives one field of `agentState`, as JSON.
pub(crate) type StateReader = Box<dyn Fn(&str) -> String>;

/// Starts a thread with the stack that a [`Vm`] needs.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new()
        .name("script".into())
        .stack_size(THREAD_STACK)
        .spawn(work)
}

pub(crate) struct Vm {
    /// First, because a value must be dropped before its runtime.
    driver: Persistent<Object<'static>>,
    context: Context,
    runtime: Runtime,
    modules: Rc<Modules>,
    watch: Rc<Watchdog>,
    memory: usize,
}

/// Decides when a script must be interrupted.
struct Watchdog {
    deadline: Cell<Option<Instant>>,
    expired: Cell<bool>,
    abandoned: Arc<AtomicBool>,
}

impl Watchdog {
    fn must_stop(&self) -> bool {
        let late = self
            .deadline
            .get()
            .is_some_and(|deadline| Instant::now() > deadline);
        self.expired
            .set(self.expired.get() || late || self.abandoned.load(Ordering::Relaxed));
        self.expired.get()
    }

    /// Waiting is not the script's time, but each request costs it a little, so that a loop of them still ends.
    fn untimed<T>(&self, wait: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = wait();
        let excused = start.elapsed().saturating_sub(Duration::from_millis(1));
        self.deadline
            .set(self.deadline.get().map(|deadline| deadline + excused));
        outcome
    }
}

impl Vm {
    pub fn new(
        modules: Rc<Modules>,
        world: Box<World>,
        memory: usize,
        seed: u64,
        abandoned: Arc<AtomicBool>,
    ) -> Result<Self, Failure> {
        let watch = Rc::new(Watchdog {
            deadline: Cell::new(None),
            expired: Cell::new(false),
            abandoned,
        });
        let settings = json!({
            "root": modules.settings.project_root.to_string_lossy(),
            "env": modules.settings.env,
            "platform": if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS },
            "seed": [seed as u32, (seed >> 32) as u32],
        });
        let own_modules = modules.clone();
        let own_watch = watch.clone();
        let native = move |ctx: Ctx<'_>, request: String, subject: String, detail: String| {
            if own_watch.must_stop() {
                return Err(Exception::throw_message(
                    &ctx,
                    "The script has been stopped.",
                ));
            }
            let answer = own_watch.untimed(|| match request.as_str() {
                "builtin" => Ok(builtin(&subject).into()),
                _ => (own_modules.serve(&request, &subject, &detail))
                    .unwrap_or_else(|| world(&request, &subject, &detail)),
            });
            answer
                .map(|value| value.to_string())
                .map_err(|reason| Exception::throw_message(&ctx, &reason.to_string()))
        };
        let start = || {
            let runtime = Runtime::new()?;
            runtime.set_max_stack_size(SCRIPT_STACK);
            let context = Context::full(&runtime)?;
            let driver = context.with(|ctx| {
                let prelude: Function =
                    evaluate(ctx.clone(), PRELUDE.to_owned(), "consort".to_owned())?;
                let native = Function::new(ctx.clone(), native)?;
                let evaluate = Function::new(ctx.clone(), evaluate)?;
                let driver: Object =
                    prelude.call((native, evaluate, ctx.json_parse(settings.to_string())?))?;
                rquickjs::Result::Ok(Persistent::save(&ctx, driver))
            })?;
            runtime.set_interrupt_handler(Some(interrupter(&context, watch.clone(), memory)));
            runtime.set_memory_limit(memory);
            rquickjs::Result::Ok(Self {
                driver,
                context,
                runtime,
                modules,
                watch,
                memory,
            })
        };
        start().map_err(|error| Failure {
            transient: true,
            ..format!("QuickJS could not start: {error}").into()
        })
    }

    /// Calls a method of `js/driver.js`, and runs promises and timers until it has its result.
    pub fn call(
        &self,
        method: &str,
        input: &str,
        state: Option<StateReader>,
        time: Duration,
    ) -> Result<Value, Failure> {
        self.watch.deadline.set(Instant::now().checked_add(time));
        let outcome = self.context.with(|ctx| {
            let finish = || {
                let driver = self.driver.clone().restore(&ctx)?;
                let state =
                    state.map(|read| Function::new(ctx.clone(), move |field: String| read(&field)));
                let work: Promise = driver
                    .get::<_, Function>(method)?
                    .call((input, state.transpose()?))?;
                loop {
                    let jobs = ctx.drain_jobs();
                    // First, because an async generator turns an interruption into a rejection, which has the stack.
                    if let Some(result) = work.result::<rquickjs::Value>() {
                        return driver
                            .get::<_, Function>("finish")?
                            .call::<_, String>((method, result?));
                    }
                    if let Err(error) = jobs {
                        return Err(ctx.throw(error.into_value(&ctx)?));
                    }
                    driver.get::<_, Function>("wait")?.call::<_, ()>(())?;
                }
            };
            finish().map_err(|error| (error, Persistent::save(&ctx, ctx.catch())))
        });
        match outcome {
            Ok(json) => serde_json::from_str(&json)
                .map_err(|error| format!("A value is not usable: {error}.").into()),
            Err((error, thrown)) => Err(self.explain(&error, thrown, time)),
        }
    }

    fn explain(
        &self,
        error: &rquickjs::Error,
        thrown: Persistent<rquickjs::Value<'static>>,
        time: Duration,
    ) -> Failure {
        let expired = self.watch.expired.replace(false);
        // Describing the error takes a little more of whatever ran out.
        self.runtime
            .set_memory_limit(self.memory.saturating_add(16 << 20));
        self.runtime.set_max_stack_size(SCRIPT_STACK);
        self.watch
            .deadline
            .set(Instant::now().checked_add(Duration::from_secs(1)));
        let described = self.context.with(|ctx| {
            let describe: Function = self.driver.clone().restore(&ctx)?.get("describe")?;
            describe.call::<_, Vec<Coerced<String>>>((thrown.restore(&ctx)?,))
        });
        let (message, stack) = match described.as_deref() {
            Ok([message, stack]) if error.is_exception() => (message.0.clone(), stack.0.clone()),
            _ => (error.to_string(), String::new()),
        };
        let (message, hint) = match message.as_str() {
            _ if expired => (
                format!("The script ran for more than {time:?} at a stretch."),
                Some("Look for an endless loop."),
            ),
            // With no room for an error, QuickJS throws null.
            "InternalError: out of memory" | "null" => (
                format!(
                    "The script ran out of memory; its limit is {} MB.",
                    self.memory >> 20
                ),
                None,
            ),
            _ => (message.chars().take(LONGEST_MESSAGE).collect(), None),
        };
        let mut frames: Vec<_> = stack.lines().filter_map(|line| self.frame(line)).collect();
        frames.dedup();
        frames.truncate(MOST_FRAMES);
        Failure {
            message,
            hint: hint.map(str::to_owned),
            frames,
            transient: expired,
        }
    }

    /// Reads `at function (path:line:column)` or `at path:line:column`. Frames outside the author's files give nothing.
    fn frame(&self, text: &str) -> Option<Frame> {
        let text = text.trim().strip_prefix("at ")?;
        let (function, place) = text
            .strip_suffix(')')
            .and_then(|text| text.split_once(" ("))
            .unwrap_or(("", text));
        let mut pieces = place.rsplitn(3, ':');
        let column = pieces.next()?.parse().ok()?;
        let line = pieces.next()?.parse().ok()?;
        let path = pieces.next()?;
        // A tool script is run as it was written.
        let line = if path == tool_script::FILE_NAME {
            line
        } else {
            self.modules.author_line(path, line, column)?
        };
        Some(Frame {
            function: function.replace("<anonymous>", ""),
            path: path.to_owned(),
            line,
        })
    }
}

/// A script cannot catch an interruption, but a promise or an async generator around it swallows one, and with a full
/// heap it is thrown as a plain `null`. So this makes room for the error, and the second time leaves no stack for calls.
fn interrupter(
    context: &Context,
    watch: Rc<Watchdog>,
    mut memory: usize,
) -> Box<dyn FnMut() -> bool> {
    let runtime = context.get_runtime_ptr();
    let mut warned = false;
    Box::new(move || {
        let must_stop = watch.must_stop();
        if must_stop {
            memory = memory.saturating_add(64 << 10);
            // SAFETY: only this runtime calls the handler, so it is alive and on this thread. Each call sets a number.
            unsafe {
                qjs::JS_SetMaxStackSize(runtime, if warned { 1 } else { SCRIPT_STACK as _ });
                qjs::JS_SetMemoryLimit(runtime, memory as _);
            }
        }
        warned = must_stop;
        must_stop
    })
}

/// Evaluates the source of a function, under a file name for stack traces.
fn evaluate(ctx: Ctx<'_>, code: String, name: String) -> rquickjs::Result<Function<'_>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(name);
    ctx.eval_with_options(code, options)
}
