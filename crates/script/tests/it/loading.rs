use std::os::unix::fs::symlink;

use consort_script::{STARTER_AGENT, Severity, TYPE_DEFINITIONS, script_files};

use crate::project::{Project, assert_holds, ids};

const HELPERS: [(&str, &str); 9] = [
    (
        "lib/word.ts",
        "export const word: string = 'yes'\nexport type Word = string\nexport default word",
    ),
    (
        "lib/index.ts",
        "export * from './word'\nexport { Word } from './word'\nexport { Gone } from './gone'\nexport * as all from './word'",
    ),
    ("lib/old.cjs", "exports.word = 'yes'"),
    ("lib/data.json", "\u{feff}{\"word\": \"yes\"}"),
    ("lib/prompt.md", "yes"),
    (
        "lib/one.ts",
        "import { two } from './two'\nexport function one() { return 'yes' }\nexport const both = () => two",
    ),
    (
        "lib/two.ts",
        "import { one } from './one'\nexport const two = one()",
    ),
    (
        "lib/late.ts",
        "export const word = await Promise.resolve('yes')",
    ),
    (
        "lib/nameless.ts",
        "export default function () { return 'yes' }\n[1].map(String)",
    ),
];

#[test]
fn every_way_to_reach_a_value_gives_it() {
    let ways = [
        ("import { word } from './lib/word'", "word"),
        ("import word from './lib/word.js'", "word"),
        ("import * as lib from './lib'", "lib.all.word"),
        (
            "import { word, Word } from './lib/'; const typed: Word = word",
            "typed",
        ),
        (
            "import { Missing } from './types/missing'; const word = 'yes' as Missing",
            "word",
        ),
        ("import old from './lib/old.cjs'", "old.word"),
        ("import old = require('./lib/old')", "old.word"),
        (
            "import data from './lib/data.json' with { type: 'json' }",
            "data.word",
        ),
        (
            "import text from './lib/prompt.md' with { type: 'text' }",
            "text",
        ),
        ("import { both } from './lib/one'", "both()"),
        ("import { word } from './lib/late'", "word"),
        ("import word from './lib/nameless'", "word()"),
        ("import { word } from 'lib/word'", "word"),
        ("", "require('./lib/word').word"),
        ("", "(await import('./lib/word')).default"),
        (
            "#!/usr/bin/env bun\nenum Answer { Yes = 'yes' }",
            "Answer.Yes satisfies string",
        ),
        ("namespace Words { export const yes = 'yes' }", "Words.yes"),
        (
            "\u{feff}// saved on Windows\r\nconst lines = `y\r\nes`\r\n",
            "lines.replace('\\n', '')",
        ),
        (
            "import fs from 'node:fs'; import { join } from 'path'",
            "fs.readFileSync(join(__dirname, 'lib/prompt.md'), 'utf8')",
        ),
        (
            "import * as fs from 'fs'",
            "fs.readFileSync(new URL('./lib/prompt.md', import.meta.url), 'utf8')",
        ),
        (
            "import { readFile } from 'fs/promises'",
            "await readFile('.agents/lib/prompt.md', 'utf8')",
        ),
        (
            "import { createRequire } from 'module'; const require = createRequire(import.meta.url)",
            "require('./lib/old').word",
        ),
        (
            "import { fileURLToPath } from 'url'; import path from 'path'\n\
             const __dirname = path.dirname(fileURLToPath(import.meta.url))",
            "path.relative(process.cwd(), __dirname) === '.agents' && 'yes'",
        ),
        ("", "process.env.LANG === 'C' && !process.env.PATH && 'yes'"),
        (
            "",
            "structuredClone({ words: new Map([[1, ['yes']]]) }).words.get(1)[0]",
        ),
        (
            "import { buildArray } from '@codebuff/common/util/array'",
            "buildArray(false, [[null, 'yes']]).join()",
        ),
        (
            "import { uniq } from 'lodash'",
            "uniq(['yes', 'yes']).join()",
        ),
        (
            "import { z } from 'zod'; export const schema = z.object({ a: z.string() })",
            "'yes'",
        ),
        (
            "let word; try { require('./optional') } catch { word = 'yes' }",
            "word",
        ),
    ];
    let project = Project::with(&HELPERS);
    for (index, (before, value)) in ways.iter().enumerate() {
        let source =
            format!("{before}\nexport default {{ id: 'a{index}', systemPrompt: {value} }}");
        project.write(&format!("a{index:02}.ts"), &source);
    }
    let loaded = project.load();
    assert_eq!(loaded.problems, []);
    let prompts: Vec<_> = loaded
        .agents
        .iter()
        .map(|agent| agent.definition.system_prompt.as_str())
        .collect();
    assert_eq!(prompts, vec!["yes"; ways.len()]);
}

#[test]
fn every_form_of_export_loads_once() {
    let loaded = Project::with(&[
        ("a.ts", "export const definition = { id: 'named', model: 'm' }\nexport const alias = definition"),
        ("b.cjs", "module.exports = { id: 'common', toolNames: [] }"),
        ("c.js", "export const id = 'spread'\nexport const model = 'm'"),
        ("d.mjs", "export default [{ id: 'first', model: 'm' }, { id: 'second', model: 'm' }]"),
        ("e.tsx", "const View = () => <b>hi</b>\nexport default { id: 'tsx', displayName: 'T' }"),
        ("f.ts", "import type { A } from './a'\nexport = { id: 'assigned', model: 'm' } as A"),
        ("foreign.ts", "import { Agent } from 'other-sdk'\nexport default new Agent({ model: 'm' })"),
        ("index.ts", "export { default as tsx } from './e'"),
        (
            "models.ts",
            "export const MODELS = [{ id: 'gpt', displayName: 'GPT' }]\nexport const user = { id: 1, role: 'x' }",
        ),
        ("tool.ts", "import express from 'express'\nfor (const route of express().routes) console.log(route)"),
    ])
    .load();
    assert_eq!(loaded.problems, []);
    assert_eq!(
        ids(&loaded),
        [
            "named", "common", "spread", "first", "second", "tsx", "assigned"
        ]
    );
}

#[test]
fn each_broken_file_is_reported_at_its_line_and_hides_no_other() {
    let loaded = Project::with(&[
        ("a.ts", "type A = 1\n\nexport default { id: 'a', model: }"),
        ("b.ts", "interface B {\n  b: 1\n}\nconst b: any = null\nexport default { id: 'b', model: b.model }"),
        ("c.ts", "import { base } from './gone'\n\nexport default { ...base, id: 'c' }"),
        ("d.ts", "import { text } from 'some-package'\nexport default { id: 'd', systemPrompt: text }"),
        ("e.ts", "export default { displayName: 'E', model: 'm' }"),
        ("f.ts", "import a from './a'\nexport default { ...a, id: 'f' }"),
        ("g.ts", "Object.prototype.systemPrompt = 'polluted'; JSON.stringify = null"),
        ("good.ts", "export default { id: 'good', model: 'm' }"),
    ])
    .load();
    assert_eq!(ids(&loaded), ["good"]);
    assert_eq!(loaded.agents[0].definition.system_prompt, "");
    let expected = [
        (Some(3), "SyntaxError"),
        (Some(5), "TypeError"),
        (Some(3), "Cannot import `./gone`"),
        (None, "`some-package` is not available"),
        (None, "no `id`"),
        (None, ".agents/a.ts:3: SyntaxError"),
    ];
    assert_eq!(
        loaded.problems.len(),
        expected.len(),
        "{:#?}",
        loaded.problems
    );
    for (problem, (line, message)) in loaded.problems.iter().zip(expected) {
        assert_eq!(
            (problem.line, problem.severity),
            (line, Severity::Error),
            "{problem}"
        );
        assert_holds(&problem.message, message);
    }
}

#[test]
fn a_model_from_a_missing_package_is_a_warning() {
    let source =
        "import { MODEL } from '@acme/models'\nexport default {\n  id: 'a',\n  model: MODEL,\n}";
    let loaded = Project::with(&[("a.ts", source)]).load();
    assert_eq!(loaded.agents[0].definition.model, None);
    assert_eq!(
        (loaded.problems[0].line, loaded.problems[0].severity),
        (Some(4), Severity::Warning)
    );
}

#[test]
fn discovery_skips_what_is_no_agent_and_survives_a_loop_of_links() {
    let skipped = [
        "a.d.ts",
        "a.test.ts",
        "a.spec.js",
        "a.md",
        "skills/a.ts",
        "skills-x/a.ts",
        "scripts/a.ts",
        ".git/a.js",
    ];
    let kept = ["b.cjs", "types/c.ts", "z.tsx"];
    let project = Project::with(
        &skipped
            .iter()
            .chain(&kept)
            .map(|name| (*name, ""))
            .collect::<Vec<_>>(),
    );
    symlink(project.path(""), project.path("types/loop")).unwrap();
    assert_eq!(
        script_files(&project.path("")),
        kept.map(|name| project.path(name))
    );
}

#[test]
fn the_starter_agent_loads_cleanly_beside_its_types() {
    let loaded = Project::with(&[
        ("starter.ts", STARTER_AGENT),
        ("types/agent-definition.ts", TYPE_DEFINITIONS),
    ])
    .load();
    assert_eq!(loaded.problems, []);
    assert_eq!(ids(&loaded), ["change-reviewer"]);
    assert!(loaded.agents[0].program.is_some());
}
