import pytest

from launchspec_runtime.trace.model import CaptureError
from launchspec_runtime.trace.version_pins import check_pins, commit_in, installed_versions

pytestmark = pytest.mark.torch

VERSIONS = {"vllm_version": "0.20.0+cu129", "vllm_source_commit": "88d34c640"}


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({"vllm": "0.20"}, "pins vllm 0.20, but this is 0.20.0"),
        ({"vllm": "0.20.0+cu130"}, "pins vllm 0.20.0.cu130, but"),
        ({"vllm": "0.20.0", "vllm-commit": "88d34c7"}, "pins vllm-commit 88d34c7, but this is 88d34c640"),
        (
            {"vllm-commit": "88D34C640" + "f" * 31, "torch": "2.11.0"},
            "pins torch 2.11.0, but the server source",
        ),
    ],
)
def test_the_first_pin_that_does_not_hold_is_named(pins, message):
    with pytest.raises(CaptureError, match=message):
        check_pins(pins, VERSIONS, "server")


def test_the_commit_of_a_build_and_of_a_wheel():
    assert commit_in("0.20.1.dev3+g88d34c640.d20260501") == "88d34c640"
    assert commit_in("0.20.0+cu129") is None
    versions = installed_versions(with_vllm=True)
    if versions["vllm_version"] != "0.25.0":
        pytest.skip("needs the wheel of vLLM 0.25.0")
    assert versions["vllm_source_commit"] == "dd10e03f9"
