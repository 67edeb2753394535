"""scripts/package, and each way to install what it makes. For Linux with glibc 2.34 or later."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

from support import ROOT, HomeTest, QuietHandler, Ran, write_program

VERSION = "1.2.3-rc.4"
STAND_IN = ROOT / "scripts/tests/stand-in.c"
PACKAGE = [sys.executable, str(ROOT / "scripts/package")]
THIS_GLIBC = ["--glibc", platform.libc_ver()[1]]
SHARED = Path(tempfile.mkdtemp())
DIST = SHARED / "dist"


def setUpModule() -> None:
    unittest.addModuleCleanup(shutil.rmtree, SHARED)
    subprocess.run(["cc", STAND_IN, "-o", SHARED / "consort"], check=True)
    subprocess.run([*PACKAGE, *THIS_GLIBC, "--binary", SHARED / "consort", "--out", DIST], check=True)


def packed(pattern: str) -> Path:
    [path] = DIST.glob(pattern)
    return path


class Packing(HomeTest):
    def pack(self, compiler_flags: list[str], *flags: str) -> Ran:
        self.succeed("cc", STAND_IN, "-o", "consort", *compiler_flags)
        return self.execute(*PACKAGE, "--binary", "consort", "--out", "dist", *flags)

    def test_each_kind_of_package_installs_and_runs(self) -> None:
        lines = self.succeed(ROOT / "scripts/try-packages", DIST).splitlines()
        self.assertEqual(lines, [f"{kind}: consort {VERSION} ran the demo." for kind in ["installer", "npx", "uvx"]])

    def test_a_binary_that_needs_a_newer_glibc_than_its_tag_is_refused(self) -> None:
        self.assert_fails(self.pack([]), "does not fit glibc 2.17. It needs GLIBC_2.34.")
        self.assertFalse((self.home / "dist").exists())

    def test_a_binary_that_needs_this_machines_libraries_is_refused(self) -> None:
        self.succeed("cc", "-shared", "-x", "c", os.devnull, "-o", "libown.so")
        ran = self.pack(["-L.", "-Wl,--no-as-needed", "-lown", f"-Wl,-rpath,{self.home}"], *THIS_GLIBC)
        self.assert_fails(ran, f"It needs the library path {self.home}, libown.so.")

    def test_what_is_not_consort_is_refused(self) -> None:
        self.assert_fails(self.execute(*PACKAGE, "--binary", "absent"), "No such file")
        other = write_program(self.home / "other", "echo other 1.0.0")
        self.assert_fails(self.execute(*PACKAGE, "--binary", other), "calls itself 'other 1.0.0'")

    def test_a_piped_installer_downloads_from_the_repositorys_release(self) -> None:
        dist = self.home / "dist"

        class Releases(QuietHandler):
            def do_GET(self) -> None:
                file = dist / self.path.removeprefix(f"/owner/name/releases/download/v{VERSION}/").lstrip("/")
                if file.is_file():
                    self.answer(200, file.read_bytes())
                else:
                    self.answer(404)

        server = self.serve(Releases)
        self.assertEqual(self.pack([], *THIS_GLIBC, "--repository", f"{server}/owner/name").returncode, 0)
        script = (dist / "install.sh").read_text()
        self.assertIn(f"Installed consort {VERSION}", self.execute("sh", stdin=script).stdout)
        self.assert_fails(self.execute("sh", "-s", "--", "--version", "9.9.9", stdin=script), "could not download")

        # The action's first step takes the same release, by the action's ref.
        self.env |= {"RUNNER_TEMP": str(self.top), "GITHUB_OUTPUT": str(self.top / "out"), "GITHUB_SERVER_URL": server}
        self.env |= {"CONSORT_ACTION_REF": f"v{VERSION}", "CONSORT_ACTION_REPOSITORY": "owner/name"}
        self.env["CONSORT_ACTION_VERSION"] = ""
        self.succeed(ROOT / "action/install")
        binary = (self.top / "out").read_text().strip().removeprefix("binary=")
        self.assertEqual(self.succeed(binary, "--version"), f"consort {VERSION}")

    def test_with_no_repository_no_address_is_claimed(self) -> None:
        self.assert_fails(self.execute("sh", stdin=packed("install.sh").read_text()), "knows no address")
        with tarfile.open(packed(f"consort-cli-{VERSION}.tgz")) as archive:
            manifest = archive.extractfile("package/package.json")
            assert manifest
            self.assertNotIn("repository", json.load(manifest))

    def test_pip_installs_the_binary_itself(self) -> None:
        wheel = packed("consort_cli-1.2.3rc4-py3-none-manylinux_*.whl")
        self.succeed(sys.executable, "-m", "pip", "install", "--no-index", "--prefix", "prefix", wheel)
        self.assertEqual((self.home / "prefix/bin/consort").read_bytes(), (SHARED / "consort").read_bytes())
        self.assertEqual(self.succeed(self.home / "prefix/bin/consort-cli", "--version"), f"consort {VERSION}")


class Installer(HomeTest):
    def setUp(self) -> None:
        super().setUp()
        shutil.copytree(DIST, self.home / "dist")
        self.archive = self.home / "dist" / packed("*.tar.gz").name
        self.checksum = Path(f"{self.archive}.sha256")
        self.earlier = write_program(self.home / ".local/bin/consort", "echo earlier")

    def assert_refused(self, message: str, *flags: str) -> None:
        self.assert_fails(self.execute("sh", "dist/install.sh", *flags), message)
        self.assertEqual(list(self.earlier.parent.iterdir()), [self.earlier])
        self.assertEqual(self.succeed(self.earlier), "earlier")

    def test_it_replaces_an_earlier_version_and_says_what_comes_first_on_path(self) -> None:
        other = write_program(self.top / "bin/consort", "")
        self.checksum.write_text(self.checksum.read_text().replace("\n", "\r\n"))
        self.assertIn(f"Another consort comes first on PATH: {other}", self.succeed("sh", "dist/install.sh"))
        self.assertEqual(self.succeed(self.earlier, "--version"), f"consort {VERSION}")
        self.assertEqual(list(self.earlier.parent.iterdir()), [self.earlier])

    def test_a_damaged_archive(self) -> None:
        self.archive.write_bytes(self.archive.read_bytes()[:-1])
        self.assert_refused("but should be")

    def test_a_checksum_that_is_missing_or_is_none(self) -> None:
        for text in ["", "<html>Not found</html>"]:
            self.checksum.write_text(text)
            self.assert_refused("holds no checksum")
        self.checksum.unlink()
        self.assert_refused("could not read")

    def test_a_binary_that_does_not_run(self) -> None:
        name = self.archive.name.removesuffix(".tar.gz")
        write_program(self.home / name / "consort", "exit 127")
        self.succeed("tar", "-czf", self.archive, name)
        self.checksum.write_text(self.succeed("sha256sum", self.archive))
        self.assert_refused("does not run here")

    def test_another_system(self) -> None:
        write_program(self.top / "bin/uname", "echo FreeBSD amd64")
        self.assert_refused("no binary for FreeBSD amd64")

    def test_bad_arguments(self) -> None:
        self.assert_refused("unknown argument '--prefix'", "--prefix")
        self.assert_refused("--to needs a value", "--to")
        self.assert_refused("is not a version", "--version", "../1")
        self.assert_refused("cannot write to", "--to", "dist/install.sh/bin")


class Npm(HomeTest):
    def install(self, *flags: str) -> Path:
        self.succeed("npm", "install", "--offline", "--no-audit", "--prefix", ".", *flags, *DIST.glob("*.tgz"))
        return self.home / "node_modules/.bin/consort"

    def test_the_launcher_becomes_the_binary(self) -> None:
        launcher = self.install()
        script = 'printf "%s|" $$ "$@"; cat; exit 7'
        command = [str(launcher), "run", "sh", "-c", script, "sh", "a  b", "", "*"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            self.assertEqual(child.communicate("input")[0], f"{child.pid}|a  b||*|input")
        self.assertEqual(child.returncode, 7)
        self.assertEqual(self.execute(launcher, "run", "sh", "-c", "kill -TERM $$").returncode, -signal.SIGTERM)

    def test_the_launcher_passes_over_other_machines_binaries_and_says_when_it_has_none(self) -> None:
        launcher = self.install()
        [own] = self.home.glob("node_modules/consort-cli-linux-*")
        other = self.home / "node_modules/consort-cli-darwin-arm64"
        write_program(other / "bin/consort", "echo other")
        self.assertEqual(self.succeed(launcher, "--version"), f"consort {VERSION}")
        shutil.rmtree(other)
        # This is where a global install from a registry puts it.
        nested = self.home / "node_modules/consort-cli/node_modules"
        nested.mkdir()
        own.rename(nested / own.name)
        self.assertEqual(self.succeed("node_modules/consort-cli/bin/consort", "--version"), f"consort {VERSION}")
        shutil.rmtree(nested)
        self.assert_fails(self.execute(launcher), "without --omit=optional")

    def test_the_sdk_prefers_consort_bin_then_the_package_then_path(self) -> None:
        self.install()
        sdk = ROOT / "sdk/node"
        self.succeed(sdk / "node_modules/.bin/tsc", "-p", sdk, "--noCheck", "--outDir", "node_modules/consort-sdk")
        program = (
            "new (require('consort-sdk').ConsortClient)().run({prompt: 'Go.'}).catch((e) => console.log(e.message))"
        )
        write_program(self.top / "bin/consort", "exit 8")
        self.env["CONSORT_BIN"] = str(write_program(self.top / "named", "exit 7"))
        self.assertIn("status 7", self.succeed("node", "-e", program))
        del self.env["CONSORT_BIN"]
        self.assertIn("status 9", self.succeed("node", "-e", program))
        shutil.rmtree(self.home / "node_modules/consort-cli")
        self.assertIn("status 8", self.succeed("node", "-e", program))
