"""Compiles the hot modules with mypyc, where there is a C compiler."""

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Extension, setup

HOT_MODULES = [
    "calibration/repricing",
    "cluster/clock",
    "cluster/cluster",
    "cluster/dispatcher",
    "cluster/fleet",
    "cluster/flight",
    "cluster/flow_control",
    "cluster/gateway",
    "cluster/links",
    "cluster/pod",
    "cluster/policies/admission",
    "cluster/policies/approximate_index",
    "cluster/policies/filters",
    "cluster/policies/ordering",
    "cluster/policies/precise_index",
    "cluster/policies/prefix_index",
    "cluster/policies/python",
    "cluster/policies/routing",
    "cluster/policies/saturation",
    "cluster/policies/scorers",
    "cluster/policies/slo_aware",
    "cluster/policies/view",
    "cluster/relay",
    "cluster/series",
    "cluster/spillway",
    "engine/adapters",
    "engine/admission",
    "engine/batch",
    "engine/batching_replica",
    "engine/blink/replica",
    "engine/blink/ring",
    "engine/block_list",
    "engine/block_pool",
    "engine/bookkeeping",
    "engine/connector",
    "engine/cores",
    "engine/cruise",
    "engine/drafts",
    "engine/free_queue",
    "engine/group_manager",
    "engine/host",
    "engine/host_threads",
    "engine/hybrid_pool",
    "engine/loop",
    "engine/machine",
    "engine/offload",
    "engine/pipeline",
    "engine/plain_decodes",
    "engine/pool",
    "engine/prefix_cache",
    "engine/ranks",
    "engine/replica",
    "engine/roster",
    "engine/scheduler",
    "engine/sequence",
    "engine/stages",
    "engine/tally",
    "hardware/cpu/step_time",
    "hardware/gpu/attention",
    "hardware/gpu/drafting",
    "hardware/gpu/exchange",
    "hardware/gpu/experts",
    "hardware/gpu/layers",
    "hardware/gpu/link",
    "hardware/gpu/lora",
    "hardware/gpu/power",
    "hardware/gpu/roof",
    "hardware/gpu/step_time",
    "hardware/pim/curve",
    "hardware/pim/timer",
    "hardware/step",
    "planning/hopeless",
    "results/latency",
    "results/pressure",
    "results/round_floor",
    "results/work_floor",
    "workload/arrivals",
    "workload/draws",
    "workload/prompts",
    "workload/request",
    "workload/sessions",
    "workload/traces/cells",
    "workload/traces/dates",
    "workload/traces/rows",
    "workload/traffic",
]


def can_compile(scratch: Path) -> bool:
    """Whether a C compiler and Python's headers are both there."""
    compiler = os.environ.get("CC") or sysconfig.get_config_var("CC")
    if not compiler:
        return False
    (scratch / "probe.c").write_text("#include <Python.h>\n")
    command = [*shlex.split(compiler), "-c", "probe.c", "-I", sysconfig.get_path("include")]
    try:
        probe = subprocess.run(command, cwd=scratch, capture_output=True)
    except OSError:
        return False
    return probe.returncode == 0 and (scratch / "probe.o").exists()


def extensions(scratch: Path) -> list[Extension]:
    # An editable install stays interpreted, so that it cannot run stale code.
    if "bdist_wheel" not in sys.argv:
        return []
    if not can_compile(scratch):
        print("dryserve: no C compiler or no Python.h, so it will run interpreted", file=sys.stderr)
        return []

    from mypyc.build import mypycify

    modules = mypycify(
        [
            # Only the build's own requirements are installed here; CI checks the rest.
            "--follow-imports=silent",
            "--ignore-missing-imports",
            f"--cache-dir={scratch / 'mypy'}",
            *(f"src/dryserve/{name}.py" for name in HOT_MODULES),
        ],
        debug_level="0",
        group_name="dryserve._core",
        target_dir=str(scratch / "c"),
    )
    for module in modules:
        # A fused multiply-add rounds differently from the interpreter. The second flag lets
        # the compiler inline one of our functions into another, and the third saves a jump in
        # each call of Python's.
        flags = ["-ffp-contract=off", "-fno-semantic-interposition", "-fno-plt"]
        flags.append("-Wno-misleading-indentation")  # On so long a file, GCC's check takes 35 s.
        module.extra_compile_args = [*module.extra_compile_args, *flags]
    return modules


# A new folder for each build: leftovers in ./build would be packed into the next wheel.
build_folder = Path(tempfile.mkdtemp(prefix="dryserve-build-"))
atexit.register(shutil.rmtree, build_folder, ignore_errors=True)
setup(
    ext_modules=extensions(build_folder),
    # Each module's small loader is compiled while the core is.
    options={"build": {"build_base": str(build_folder), "parallel": 2}},
)
