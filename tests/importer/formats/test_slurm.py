"""Imported jobs, through a real Slurm."""

import os
import re

import pytest

import slurm_cluster
from import_runs import imported, refused, spec

pytestmark = pytest.mark.services

JOB = """#!/bin/bash
#SBATCH -J chat -N1   # one is enough
#SBATCH --time 15
#SBATCH --comment="a b" --no-requeue
#SBATCH --cpus-per-t=2
##SBATCH --nodes=3
source venv/bin/activate
#SBATCH --nodes=2
export A=1
srun vllm serve "$MODEL" --seed 1
"""


def test_slurm_sees_the_same_job(project):
    assert "Slurm ignores this line" in imported(project, {"chat.sbatch": JOB}).err
    options = spec(project, "chat")["targets"]["slurm"]
    assert (options["setup"], options["command"]) == ("source venv/bin/activate", ["srun", "vllm", "serve"])
    project.write("venv/bin/activate", f"export MODEL=m PATH=$PWD/venv/bin:/usr/sbin:{os.defpath}\n")
    project.write("venv/bin/vllm", '#!/bin/sh\necho "$A $*"\n').chmod(0o755)
    seen = []
    for file in "chat.sbatch", "generated/launch/chat.sbatch":
        facts, output = slurm_cluster.job(project.root / file, {"PATH": os.defpath}, folder=project.root)
        seen.append(re.findall(r"\b(?:JobName|TimeLimit|Requeue|NumNodes|CPUs/Task|Comment|TRES)=\S+", facts))
        assert output == "1 serve m --seed 1\n"
    assert seen[0] == seen[1] and "CPUs/Task=2" in seen[0]


def test_an_option_that_sbatch_lacks_is_shown_at_its_line(project):
    assert "a.sbatch:3:" in refused(project, "a.sbatch", JOB.replace("--time", "--tiem"))
