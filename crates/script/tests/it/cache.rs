use std::{fs, sync::Arc};

use consort_protocol::Instruction;

use crate::project::{Project, Run, ids, stepping};

fn project() -> Project {
    Project::with(&[
        (
            "a.ts",
            "import text from './lib/text'\nexport default { id: 'a', systemPrompt: text, *handleSteps() { yield 'STEP' } }",
        ),
        (
            "b.ts",
            "export default { id: 'b', systemPrompt: require('fs').readdirSync('notes').join() + process.env.LANG }",
        ),
        ("lib/text.js", "export default 'one'"),
        ("../notes/x", ""),
    ])
}

fn prompts(project: &Project) -> (Vec<String>, usize) {
    let loaded = project.load();
    (
        loaded
            .agents
            .into_iter()
            .map(|agent| agent.definition.system_prompt)
            .collect(),
        loaded.evaluated,
    )
}

#[test]
fn a_file_runs_again_only_when_something_that_it_read_has_changed() {
    let mut project = project();
    let expect = |a: &str, b: &str, evaluated| (vec![a.to_owned(), b.to_owned()], evaluated);
    assert_eq!(prompts(&project), expect("one", "xC", 3));
    assert_eq!(prompts(&project), expect("one", "xC", 0));
    project.write("lib/text.js", "export default 'two'");
    assert_eq!(prompts(&project), expect("two", "xC", 2));
    project.write("lib/text.ts", "export default 'preferred'");
    assert_eq!(prompts(&project), expect("preferred", "xC", 2));
    project.write("../notes/y", "");
    assert_eq!(prompts(&project), expect("preferred", "x,yC", 1));
    project.settings.env.insert("LANG".into(), "D".into());
    assert_eq!(prompts(&project), expect("preferred", "x,yD", 4));
}

#[test]
fn the_cache_does_not_outlive_the_guards_permission() {
    let mut project = project();
    project.load();
    project.settings.read = Arc::new(|path| !path.ends_with("text.js"));
    assert_eq!(ids(&project.load()), ["b"]);
}

#[test]
fn a_definition_that_reads_the_clock_is_not_cached() {
    let project = Project::with(&[(
        "a.ts",
        "export default { id: 'a', systemPrompt: `${new Date()}` }",
    )]);
    assert_eq!([project.load().evaluated, project.load().evaluated], [1, 1]);
}

#[tokio::test]
async fn a_damaged_cache_is_rebuilt() {
    let project = project();
    let clean = prompts(&project);
    let damages: [fn(String) -> String; 2] = [
        |text| {
            text.replace("one", "owt")
                .replace("xC", "??")
                .replace("STEP", "STOP")
        },
        |text| text[..text.len() / 2].into(),
    ];
    for damage in damages {
        for file in fs::read_dir(&project.settings.cache_dir).unwrap() {
            let path = file.unwrap().path();
            fs::write(&path, damage(fs::read_to_string(&path).unwrap())).unwrap();
        }
        assert_eq!(prompts(&project).0, clean.0);
        assert_eq!(prompts(&project).1, 0);
        assert_eq!(
            Run::start(&project.program(), 1).next().await,
            Ok(Some(Instruction::Step))
        );
    }
}

#[tokio::test]
async fn a_run_uses_the_sources_that_were_loaded_and_no_others() {
    let body = "yield require('./late.json').move\nyield require('./' + 'unseen.json')";
    let project = Project::with(&[
        ("a.ts", &stepping(body)),
        ("late.json", r#"{"move":"STEP"}"#),
        ("unseen.json", "1"),
    ]);
    let cold = project.load();
    let warm = project.load();
    assert_eq!(cold.sources, warm.sources);
    let sources: Vec<_> = warm
        .sources
        .iter()
        .map(|source| source.path.clone())
        .collect();
    assert_eq!(sources, [project.path("a.ts"), project.path("late.json")]);

    project.write("a.ts", &stepping("yield 'STEP_ALL'"));
    project.write("late.json", r#"{"move":"STEP_ALL"}"#);
    assert_ne!(project.load().sources[0].digest, warm.sources[0].digest);
    let mut run = Run::start(warm.agents[0].program.as_ref().unwrap(), 1);
    assert_eq!(run.next().await, Ok(Some(Instruction::Step)));
    crate::project::assert_holds(&run.next().await.unwrap_err(), "plain string");
}
