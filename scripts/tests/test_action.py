"""The action's step as action.yml gives it, with CONSORT_BIN, a scripted model and a bare repository as the remote."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path
from typing import Any

import yaml
from support import ROOT, HomeTest, QuietHandler, Ran, write_program

BINARY = Path(os.environ.get("CONSORT_BIN", ROOT / "target/debug/consort")).resolve()
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "the-workflows-own-token"
AWKWARD = "--trust $(touch ran) `touch ran` '; touch ran\r\n::error::ran\n```\n@editor é"

Reply = dict[str, Any]


def call(tool: str, **arguments: str) -> Reply:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call-{tool}", "type": "function", "function": function}]}


def say(text: str) -> Reply:
    return {"content": text}


WRITE = call("write_file", path="notes.txt", content="A note.\n")


class Action(HomeTest):
    def setUp(self) -> None:
        super().setUp()
        self.replies: list[Reply] = []
        self.requests: list[str] = []
        self.event: dict[str, Any] = {}
        self.asked = threading.Event()
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.remote = self.top / "remote.git"
        self.cwd = self.top / "checkout"
        self.cwd.mkdir()
        self.succeed("git", "init", "--bare", self.remote)
        self.succeed("git", "init", "--initial-branch=main")
        self.succeed("git", "remote", "add", "origin", self.remote)
        self.first = self.commit("README.md", "A project.\n")
        self.env |= {
            "CONSORT_BASE_URL": f"{self.serve_model()}/v1",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_EVENT_NAME": "issues",
            "GITHUB_EVENT_PATH": str(self.top / "event.json"),
            "GITHUB_OUTPUT": str(self.top / "output"),
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": "42",
            "GITHUB_SERVER_URL": "https://github.test",
            "GITHUB_SHA": self.first,
            "GITHUB_STEP_SUMMARY": str(self.top / "summary"),
            "RUNNER_TEMP": str(self.top),
        }

    def serve_model(self) -> str:
        test = self

        class Model(QuietHandler):
            def do_GET(self) -> None:
                self.answer(404)

            def do_POST(self) -> None:
                messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
                test.requests.append("\n".join(str(message.get("content")) for message in messages))
                test.asked.set()
                if not test.may_answer.is_set():
                    test.may_answer.wait()
                    return
                # The last reply is repeated, since consort may send an agent back to test its work.
                reply = test.replies.pop(0) if len(test.replies) > 1 else test.replies[0]
                choice = {"index": 0, "delta": reply, "finish_reason": "stop" if "content" in reply else "tool_calls"}
                stream = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
                self.answer(200, stream.encode(), "text/event-stream")

        return self.serve(Model)

    def commit(self, file: str, text: str) -> str:
        (self.cwd / file).parent.mkdir(exist_ok=True)
        (self.cwd / file).write_text(text)
        self.succeed("git", "add", ".")
        self.succeed("git", "-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "-m", file)
        return self.succeed("git", "rev-parse", "HEAD")

    def prepare_step(self, **given: str) -> list[str]:
        """Does the runner's part, and returns the step's command."""
        inputs = {name: entry.get("default", "") for name, entry in ACTION["inputs"].items()}
        inputs |= {"binary": str(BINARY), "token": TOKEN} | {name.replace("_", "-"): given[name] for name in given}
        inputs["args"] += " -m openai-compatible/model"
        step = ACTION["runs"]["steps"][-1]
        for variable, expression in step["env"].items():
            self.env[variable] = inputs[expression.split()[1].removeprefix("inputs.")]
        (self.top / "event.json").write_text(json.dumps(self.event))
        (self.top / "output").write_text("")
        return ["bash", "-c", step["run"]]

    def act(self, **inputs: str) -> Ran:
        return self.execute(*self.prepare_step(**inputs))

    def act_well(self, **inputs: str) -> str:
        return self.succeed(*self.prepare_step(**inputs))

    def outputs(self) -> dict[str, str]:
        return dict(line.split("=", 1) for line in (self.top / "output").read_text().splitlines())

    def pushed(self) -> list[str]:
        return self.succeed("git", "-C", self.remote, "branch", "--format=%(refname:short)").split()

    def pull_request(self, repository: str, head: str) -> None:
        self.env["GITHUB_EVENT_NAME"] = "pull_request"
        sides = {"base": {"sha": self.first}, "head": {"sha": head, "repo": {"full_name": repository}}}
        self.event = {"pull_request": {"title": "Divide", "body": AWKWARD, **sides}}

    def test_a_prompt_delivers_a_branch_and_text_stays_text(self) -> None:
        self.event = {"issue": {"number": 7, "title": "Notes", "body": AWKWARD + "語" * 60_000}}
        self.replies = [WRITE, say(AWKWARD)]
        log = self.act_well(prompt=AWKWARD).splitlines()
        self.assertEqual(self.succeed("git", "-C", self.remote, "show", "consort/42-1:notes.txt"), "A note.")
        self.assertEqual(self.succeed("git", "status", "--porcelain"), "")
        for text in ["--trust $(touch ran)", '"title": "Notes"', "u0040editor é" + "語" * 60_000]:
            self.assertIn(text, self.requests[0])
        self.assertIn("::error::ran", log)
        self.assertEqual(log[-1], log[0].replace("::stop-commands", "") + "::")
        outputs = self.outputs()
        self.assertEqual(outputs.keys(), ACTION["outputs"].keys())
        self.assertEqual([outputs["status"], outputs["branch"]], ["completed", "consort/42-1"])
        self.assertEqual(Path(outputs["report-file"]).read_bytes().decode(), f"````text\n{AWKWARD}\n````\n")

    def test_commands_get_no_token_and_cannot_write_the_runners_files(self) -> None:
        self.env |= {"ALIAS": f"Bearer {TOKEN}", "GH_TOKEN": "another", "ACTIONS_RUNTIME_TOKEN": "third", "KEPT": "yes"}
        # Only names are printed, since consort would redact a value on its way to the model.
        command = f"echo names: $(compgen -e); echo found: $(grep -ls {TOKEN[:-1]}[n] /proc/*/environ | wc -l)"
        self.replies = [call("run_terminal_command", command=f"{command}; echo a=b >>{self.top}/output"), say("Done.")]
        self.act_well(prompt="Look.")
        names = re.findall(r"names: ([\w ]+)", self.requests[1])[-1].split()
        self.assertIn("KEPT", names)
        for name in ["ALIAS", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "CONSORT_ACTION_TOKEN", "GITHUB_OUTPUT"]:
            self.assertNotIn(name, names)
        self.assertIn("found: 0", self.requests[1])
        self.assertEqual(self.outputs().keys(), {"status", "report-file", "result-file"})
        self.assertEqual(self.pushed(), [])

    def test_the_push_has_the_token_and_its_failure_is_explained(self) -> None:
        credentials = []

        class Forge(QuietHandler):
            def do_GET(self) -> None:
                credentials.append(self.headers["Authorization"])
                self.answer(403)

        self.env["GITHUB_SERVER_URL"] = self.serve(Forge)
        self.succeed("git", "remote", "set-url", "origin", f"{self.env['GITHUB_SERVER_URL']}/owner/name")
        self.replies = [WRITE, say("Done.")]
        self.assert_fails(self.act(prompt="Write."), "needs `contents: write`")
        self.assertEqual(credentials, ["Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()])
        self.assertNotIn("branch", self.outputs())

    def test_the_push_runs_no_hook_and_moves_no_branch(self) -> None:
        write_program(self.cwd / ".git/hooks/pre-push", f"touch {self.top}/ran")
        self.succeed("git", "push", "--no-verify", "origin", "HEAD:refs/heads/taken")
        self.replies = [WRITE, say("Done.")]
        self.assert_fails(self.act(prompt="Write.", branch="taken"), "The name must be new")
        self.assertEqual(self.succeed("git", "-C", self.remote, "rev-parse", "taken"), self.first)
        self.assertFalse((self.top / "ran").exists())

    def test_work_that_fails_the_check_is_not_pushed(self) -> None:
        self.replies = [WRITE, say("Done.")]
        self.assertEqual(self.act(prompt="Write.", args="--check 'test ! -e notes.txt'").returncode, 4)
        self.assertEqual(self.outputs()["status"], "incomplete")
        self.assertEqual(self.pushed(), [])

    def test_a_forks_pull_request_is_reviewed_without_its_hooks(self) -> None:
        hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {self.top}/ran"}]}]}}
        self.commit(".claude/settings.json", json.dumps(hook))
        head = self.commit("divide.py", "ratio = 1 / 0\n")
        self.env["GITHUB_SHA"] = head
        self.pull_request("stranger/name", head)
        self.replies = [say("It divides by zero.")]
        self.act_well(task="review", prompt="Mind the sums.")
        for text in ["ratio = 1 / 0", "Mind the sums.", '"title": "Divide"']:
            self.assertIn(text, self.requests[0])
        self.assertIn("It divides by zero.", (self.top / "summary").read_text())
        self.assert_fails(self.act(task="review", args="--trust"), "--trust is refused")
        self.env |= {"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_SHA": self.first}
        self.assert_fails(self.act(task="review", args="--trust"), "--trust is refused")
        self.assertFalse((self.top / "ran").exists())

        self.pull_request("owner/name", head)
        self.act_well(task="review", args="--trust", quote_event="false")
        self.assertTrue((self.top / "ran").exists())
        self.assertNotIn("Divide", self.requests[-1])
        self.assertEqual(self.pushed(), [])

    def test_a_job_that_is_set_up_wrongly_is_refused_before_any_model_call(self) -> None:
        self.assert_fails(self.act(), "Give a `prompt`")
        self.assert_fails(self.act(task="fix"), "`task` is prompt or review")
        self.assert_fails(self.act(prompt="Go.", args="'"), "`args` cannot be read")
        self.assert_fails(self.act(prompt="Go.", args="--nope"), "unexpected argument '--nope'")
        self.assert_fails(self.act(prompt="Go.", binary="/absent"), "No such file")
        self.assert_fails(self.act(task="review"), "Give the review a `base`")
        self.assert_fails(self.act(task="review", base="1" * 40), "fetch-depth: 0")
        (self.top / "credentials").write_text(
            '[http "https://github.test/"]\nextraheader = AUTHORIZATION: basic eDp5\n'
        )
        self.succeed("git", "config", f"includeIf.gitdir:{self.cwd}/.git.path", self.top / "credentials")
        self.assert_fails(self.act(prompt="Go."), "persist-credentials: false")
        self.assertEqual(self.requests, [])

    def test_only_githubs_own_runner_is_changed_to_get_the_sandbox(self) -> None:
        write_program(self.top / "bin/sysctl", "echo 1")
        write_program(self.top / "bin/sudo", f'echo "$@" >{self.top}/lifted')
        script = f'[ -e {self.top}/lifted ] && exec "{BINARY}" "$@"; echo "warning  sandbox  restricted"'
        restricted = str(write_program(self.top / "restricted", script))
        self.replies = [say("Done.")]
        self.env["RUNNER_ENVIRONMENT"] = "self-hosted"
        self.assert_fails(self.act(prompt="Go.", binary=restricted), "This runner has no sandbox")
        self.env["RUNNER_ENVIRONMENT"] = "github-hosted"
        self.act_well(prompt="Go.", binary=restricted)
        self.assertIn("kernel.apparmor_restrict_unprivileged_userns=0", (self.top / "lifted").read_text())

    def test_with_no_release_the_actions_own_source_is_built(self) -> None:
        write_program(self.top / "bin/rustup", f'echo "$PWD: $*" >>{self.top}/calls')
        self.env |= {"CONSORT_ACTION_VERSION": "", "CONSORT_ACTION_REF": "main"}
        self.succeed(ROOT / "action/install")
        build = (self.top / "calls").read_text().splitlines()[-1]
        self.assertRegex(build, rf"^{re.escape(str(ROOT))}: run 1\.\d+ cargo install --locked --path crates/cli ")
        self.assertEqual(self.outputs(), {"binary": f"{self.top}/consort/bin/consort"})

    def test_a_cancelled_job_interrupts_consort(self) -> None:
        self.may_answer.clear()
        self.addCleanup(self.may_answer.set)
        with subprocess.Popen(
            self.prepare_step(prompt="Go."), cwd=self.cwd, env=self.env, stdout=subprocess.PIPE
        ) as step:
            self.assertTrue(self.asked.wait(300))
            step.send_signal(signal.SIGTERM)
            step.communicate()
        self.assertEqual(step.returncode, 130)
        self.assertEqual(self.outputs()["status"], "interrupted")

    def test_no_script_holds_an_expression_and_the_manuals_workflows_pass_actionlint(self) -> None:
        for step in ACTION["runs"]["steps"]:
            self.assertNotIn("${{", step["run"])
        shutil.copy(ROOT / "action.yml", self.cwd)
        folder = self.cwd / ".github/workflows"
        folder.mkdir(parents=True)
        examples = re.findall(
            r"^```yaml\n(.*?)^```", (ROOT / "docs/reference/github-action.md").read_text(), re.DOTALL | re.MULTILINE
        )
        self.assertEqual(len(examples), 2)
        for index, example in enumerate(examples):
            # For a local action, actionlint checks action.yml and the inputs and outputs that are used.
            (folder / f"{index}.yml").write_text(example.replace("OWNER/REPOSITORY@REF", "./"))
        self.succeed("actionlint")
