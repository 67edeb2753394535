//! Reads agents, skills and MCP servers for the SDK's helpers. To name them is to trust them.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use consort::{
    Client, Options, Problem,
    js::{ScriptAgent, script_files},
    protocol::ProgramFactory,
};
use consort_conventions::Reader;
use serde_json::{Value, json};

use super::wire::{
    AgentProblem, CallerAgent, DeclaredServer, FileProblem, LoadRequest, Loaded, Skill,
    ValidateRequest,
};
use crate::rpc::Fault;

/// Starts a `handleSteps` that names a file and an agent in it, as JSON. Source alone would lose the file's imports.
const IN_FILE: &str = "// consort runs the handleSteps of ";

pub fn load_agents(
    base: Options,
    LoadRequest { place, folder }: LoadRequest,
) -> Result<Loaded<Value>, Fault> {
    let client = Client::new(place.apply(base))?;
    let usual = || bases(&client).map(|base| base.join(".agents")).collect();
    let folders: Vec<PathBuf> = folder.map_or_else(usual, |folder| vec![folder]);
    let loaded = client.scripts().load(
        &folders
            .iter()
            .flat_map(|folder| script_files(folder))
            .collect::<Vec<_>>(),
    );
    let errors = loaded
        .problems
        .into_iter()
        .filter(|problem| problem.severity == consort_script::Severity::Error);
    let problems = errors.map(|error| {
        file_problem(Problem::error(
            &error.path,
            error.line.map(|line| line as usize),
            sentence(error.message, error.hint),
        ))
    });
    let found = loaded
        .agents
        .iter()
        .map(|agent| (agent.definition.id.clone(), as_written(agent)));
    Ok(Loaded {
        found: found.collect(),
        problems: problems.collect(),
    })
}

/// The program of a definition that [`load_agents`] gave.
pub fn program_named_by(
    definition: &Value,
    client: &Client,
) -> Result<Option<ProgramFactory>, Fault> {
    let Some(name) = definition["handleSteps"]
        .as_str()
        .and_then(|text| text.strip_prefix(IN_FILE))
    else {
        return Ok(None);
    };
    let (path, id): (PathBuf, String) = serde_json::from_str(name).map_err(Fault::invalid)?;
    let agents = client.scripts().load(std::slice::from_ref(&path)).agents;
    let program = agents
        .into_iter()
        .find(|agent| agent.definition.id == id)
        .and_then(|agent| agent.program);
    let gone = || {
        Fault::invalid(format!(
            "{} no longer gives the agent `{id}` a `handleSteps`.",
            path.display()
        ))
    };
    program.ok_or_else(gone).map(Some)
}

pub fn load_skills(
    base: Options,
    LoadRequest { place, folder }: LoadRequest,
) -> Result<Loaded<Skill>, Fault> {
    let client = Client::new(place.apply(base))?;
    let usual = || {
        client
            .folders()
            .home
            .iter()
            .map(PathBuf::as_path)
            .chain([client.root()])
            .collect()
    };
    let bases: Vec<&Path> = folder.as_deref().map_or_else(usual, |folder| vec![folder]);
    Ok(read(bases, |reader| {
        let skills = if folder.is_some() {
            reader.skills_in("")
        } else {
            reader.skills()
        };
        let entries = skills.into_iter().map(|skill| {
            let (name, description, license) = (skill.name, skill.description, skill.license);
            (
                name.clone(),
                Skill {
                    name,
                    description,
                    license,
                    content: skill.body,
                    file_path: skill.path,
                },
            )
        });
        entries.collect()
    }))
}

pub fn load_servers(base: Options, request: LoadRequest) -> Result<Loaded<DeclaredServer>, Fault> {
    let client = Client::new(request.place.apply(base))?;
    Ok(read(bases(&client).collect(), |reader| {
        let Some(source) = reader.file(".agents/mcp.json") else {
            return Vec::new();
        };
        let (servers, problems) = consort_mcp::parse(&source.text);
        reader.problems.extend(
            problems
                .into_iter()
                .map(|found| Problem::error(&source.path, found.line, found.message)),
        );
        let declared = |config: &Value| DeclaredServer {
            config: config.clone(),
            file_path: source.path.clone(),
        };
        servers
            .iter()
            .map(|server| (server.name().to_owned(), declared(server.config())))
            .collect()
    }))
}

pub fn validate_agents(request: ValidateRequest) -> Vec<AgentProblem> {
    let (mut problems, mut ids) = (Vec::new(), HashSet::new());
    for (
        index,
        CallerAgent {
            definition,
            has_generator,
        },
    ) in request.definitions.into_iter().enumerate()
    {
        let id = definition["id"]
            .as_str()
            .map_or_else(|| format!("definitions[{index}]"), str::to_owned);
        let has_steps = has_generator || definition["handleSteps"].is_string();
        let (_, remarks) = consort_script::check_definition(definition, has_steps);
        let repeat = (!ids.insert(id.clone()))
            .then(|| "An earlier definition has the same `id`.".to_owned());
        let messages = remarks
            .into_iter()
            .map(|remark| sentence(remark.message, remark.hint))
            .chain(repeat);
        problems.extend(messages.map(|message| AgentProblem {
            id: id.clone(),
            message,
        }));
    }
    problems
}

/// The folders that may have an `.agents`, the weakest first.
fn bases(client: &Client) -> impl Iterator<Item = &Path> {
    let (home, root) = (client.folders().home.as_deref(), client.root());
    home.into_iter().chain(
        root.parent()
            .into_iter()
            .chain([root])
            .filter(move |folder| Some(*folder) != home),
    )
}

fn read<T>(bases: Vec<&Path>, entries: impl Fn(&mut Reader<'_>) -> Vec<(String, T)>) -> Loaded<T> {
    let mut loaded = Loaded {
        found: BTreeMap::new(),
        problems: Vec::new(),
    };
    for base in bases {
        let mut reader = Reader::new(base, &|_| true);
        loaded.found.extend(entries(&mut reader));
        loaded
            .problems
            .extend(reader.problems.into_iter().map(file_problem));
    }
    loaded
}

fn file_problem(
    Problem {
        path,
        line,
        message,
        ..
    }: Problem,
) -> FileProblem {
    let agent_id = path
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let message = line
        .map(|line| format!("Line {line}: "))
        .unwrap_or_default()
        + &message;
    FileProblem {
        agent_id,
        file_path: path,
        message,
    }
}

fn sentence(message: String, hint: Option<String>) -> String {
    hint.into_iter()
        .fold(message, |message, hint| format!("{message} {hint}"))
}

/// A definition as its author might have written it, with unset fields left out.
fn as_written(
    ScriptAgent {
        path,
        definition,
        program,
    }: &ScriptAgent,
) -> Value {
    let mut fields = json!(definition);
    let file = path.to_string_lossy();
    fields["displayName"] = definition.name().into();
    fields["_sourceFilePath"] = json!(file);
    fields["handleSteps"] = program
        .as_ref()
        .map(|_| format!("{IN_FILE}{}", json!([file, definition.id])))
        .into();
    for pointer in ["/inputSchema", "/reasoningOptions", ""] {
        if let Some(Value::Object(object)) = fields.pointer_mut(pointer) {
            object.retain(|_, value| !value.is_null());
        }
    }
    fields
}
