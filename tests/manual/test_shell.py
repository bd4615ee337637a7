"""Runs the manual's shell and CMake samples as they are printed. CMakeLists.txt sets the environment."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from pages import ROOT, samples

BUILD = Path(os.environ["BUILD_DIR"])
WORKER = """#include <gpuferry.h>
int main(int count, char **words) {
  static float values[1000] = {21};
  gpuferry_array part = {.data = values, .device = GPUFERRY_HOST, .type = GPUFERRY_F32,
                         .order = GPUFERRY_ROW_MAJOR, .ndim = 1, .shape = {1000}};
  gpuferry_space *space;
  return gpuferry_open(NULL, &space) || gpuferry_export(space, words[1], &part, NULL, NULL);
}
"""


def sample(page: str, heading: str, language: str) -> str:
    (code,) = [each.code for each in samples(page) if (each.heading, each.language) == (heading, language)]
    return code


class Shell(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.home)
        self.addCleanup(self.end_keepers)
        self.environment = os.environ | {
            "GPUFERRY_SPACE": f"manual-{self.home.name}",
            "MANUAL_TEST": str(self.home),
            "CUDA_VISIBLE_DEVICES": "",
            "PATH": f"{self.home}/bin:{BUILD}/bin:{os.environ['PATH']}",
        }

    def keepers(self) -> list[int]:
        """Those that this test started."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_keeper = b"\0keeper\0" in (process / "cmdline").read_bytes()
                if is_keeper and f"MANUAL_TEST={self.home}\0".encode() in (process / "environ").read_bytes():
                    found.append(int(process.name))
        return found

    def end_keepers(self) -> None:
        for pid in self.keepers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def shell(self, code: str, folder: Path | None = None) -> str:
        result = subprocess.run(
            ["bash", "-ec", code],
            cwd=folder or self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, 0, f"{code}\n{result.stdout}")
        return result.stdout

    def stand_in(self, name: str, code: str) -> None:
        program = self.home / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/bash\n{code}\n")
        program.chmod(0o755)

    def test_quick_start(self) -> None:
        if not os.environ["CARGO_TARGET_DIR"]:
            self.skipTest("this build doesn't use cargo")
        lines = sample("README.md", "gpuferry", "sh").splitlines()
        # One line runs the tests, and so this one.
        code = "\n".join(line for line in lines if not line.startswith("tests/run "))
        self.assertIn("host", self.shell(code, ROOT))

    def test_install_and_link(self) -> None:
        self.environment["HOME"] = str(self.home)
        checkout, app, built = (self.home / name for name in ["checkout", "app", "built"])
        for folder in checkout, app, built:
            folder.mkdir()
        for entry in ROOT.iterdir():
            if entry.name != "build":
                (checkout / entry.name).symlink_to(entry)
        # The cache keeps these options, which spare a second build of the library and the gateway.
        for file in "lib/libgpuferry.so", "bin/gpuferry":
            shutil.copy(BUILD / file, built)
        self.shell("cmake -B build -DGPUFERRY_PREBUILT_DIR=$HOME/built -DGPUFERRY_BUILD_MATLAB=OFF", checkout)
        self.shell(sample("docs/cpp.md", "Install", "sh"), checkout)

        shutil.copy(ROOT / "cpp/examples/minimal.c", app / "app.c")
        opening = "cmake_minimum_required(VERSION 3.18)\nproject(app)\nadd_executable(app app.c)\n"
        (app / "CMakeLists.txt").write_text(opening + sample("docs/cpp.md", "Link", "cmake"))
        self.shell("cmake -B build -DCMAKE_PREFIX_PATH=$HOME/gpuferry && cmake --build build", app)
        self.shell(sample("docs/cpp.md", "Link", "sh"), app)
        for program in "build/app", "./a.out":
            self.assertIn("11 22 33", self.shell(program, app))

    def test_keeper(self) -> None:
        self.shell(sample("docs/command.md", "keeper", "sh"))
        started = self.keepers()
        self.assertEqual(len(started), 1)
        self.shell("gpuferry ls && sleep 1.5")  # an ordinary keeper would have left
        self.assertEqual(self.keepers(), started)

    def test_slurm_script_with_stand_ins(self) -> None:
        package = BUILD / "matlab-tests/host package/gpuferry"
        if not package.exists():
            self.skipTest("there is no package for Octave")
        self.environment |= {
            "SLURM_JOB_ID": self.home.name,
            "OCTAVE_PATH": f"{package}:{package}/examples",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.stand_in("matlab", '[[ $1 == -batch ]] && exec octave-cli --norc --no-history --eval "$2"')
        self.stand_in("srun", 'for task in 0 1 2 3; do SLURM_PROCID=$task "$@" & done; wait')
        self.assertIn("4 jobs made", self.shell(sample("docs/schedulers.md", "Slurm", "sh")))
        self.assertTrue((self.home / "walks.mat").exists())

    def test_mpirun_on_one_machine(self) -> None:
        if not shutil.which("mpirun") or not (BUILD / "sim").exists():
            self.skipTest("it needs Open MPI and the simulated driver")
        del self.environment["CUDA_VISIBLE_DEVICES"]
        self.environment |= {
            "LD_LIBRARY_PATH": f"{BUILD}/sim:{self.home}/prefix/lib",
            "GPUFERRY_SIM_DIR": str(self.home / "machine"),
            "PKG_CONFIG_PATH": str(self.home / "prefix/lib/pkgconfig"),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_btl": "self",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "OMPI_MCA_plm": "isolated",
        }
        (self.home / "leader.cpp").write_text(sample("docs/clusters.md", "With mpirun", "cpp"))
        (self.home / "worker.c").write_text(WORKER)
        self.shell(f'cmake --install "{BUILD}" --prefix prefix')
        self.shell("cc worker.c $(pkg-config --cflags --libs gpuferry) && ./a.out part/0 && ./a.out part/1")
        self.assertEqual(self.shell(sample("docs/clusters.md", "With mpirun", "sh")).split()[-1], "42")

    def test_two_gpus_command_names_a_test(self) -> None:
        """That test itself needs two GPUs, and is skipped without them."""
        _, ctest = sample("docs/tested.md", "What has been tested", "sh").split("&&")
        # In a folder of its own, since ctest would overwrite the log of the run that is under way.
        (self.home / "build/tests").mkdir(parents=True)
        (self.home / "build/tests/CTestTestfile.cmake").write_text(f'subdirs("{BUILD}")')
        listed = self.shell(f"{ctest.strip()} --show-only")
        self.assertRegex(listed, "Total Tests: [1-9]")
