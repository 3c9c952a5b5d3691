import os
import subprocess
import sys

import shells


def test_a_new_project_works_with_its_makefile(project):
    assert project.run("init", "--out", "built files").code == 0
    env = os.environ | {"LAUNCHSPEC": f"{sys.executable} -m launchspec"}
    codes = [
        subprocess.run(["make", goal], cwd=project.root, env=env, capture_output=True).returncode
        for goal in ("check", "generate", "check")
    ]
    assert codes == [2, 0, 0]
    result = shells.source(
        project.root / "built files/launch/qwen-32k.env", ["SERVE_ARGS"], env={"EAGER": "1"}
    )
    assert result.variables["SERVE_ARGS"].endswith("--max-model-len 32768 --enforce-eager")


def test_nothing_is_overwritten(project):
    project.write("Makefile", "all:\n")
    project.write("specs/mine.yml", "{kind: launch, name: mine}")
    result = project.run("init")
    assert "kept Makefile; add this to it" in result.out
    assert project.read("Makefile") == "all:\n"
    assert os.listdir(project.root / "specs") == ["mine.yml"]
    assert "wrote" not in project.run("init").out
