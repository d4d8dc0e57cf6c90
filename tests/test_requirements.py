import tomllib

import pytest
from packaging.requirements import Requirement

from tests.processes import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def required(extra, system, machine, python="3.11"):
    """The versions that an extra allows of each package, on one platform."""
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    waiting, versions = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"][extra]], {}
    while waiting:
        requirement = Requirement(waiting.pop())
        if requirement.name == PROJECT["name"]:
            waiting += [line for name in requirement.extras for line in PROJECT["optional-dependencies"][name]]
        elif requirement.marker is None or requirement.marker.evaluate(platform):
            versions[requirement.name] = requirement.specifier & versions.get(requirement.name, "")
    return versions


@pytest.mark.parametrize(("python", "last_with_wheels"), [("3.11", "0.45.1"), ("3.13", "0.45.1"), ("3.14", "0.46.0b1")])
def test_an_intel_mac_is_asked_only_for_what_has_wheels_there(python, last_with_wheels):
    versions = required("dev", "darwin", "x86_64", python)
    assert not {"torch", "jax", "optax"} & set(versions)
    assert (last_with_wheels in versions["llvmlite"], "0.46.0" in versions["llvmlite"]) == (True, False)


@pytest.mark.parametrize("platform", [("linux", "x86_64"), ("darwin", "arm64"), ("win32", "AMD64")])
def test_elsewhere_developers_get_the_pinned_torch(platform):
    assert required("dev", *platform)["torch"] == "==2.13.0"
    assert "torch" not in required("test", *platform)


def test_every_dependency_has_a_lowest_version():
    everywhere = [requirement for requirement in map(Requirement, PROJECT["dependencies"]) if not requirement.marker]
    assert [each.name for each in everywhere if ">=" not in str(each.specifier)] == []
