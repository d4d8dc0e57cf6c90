import pytest

from ctrl_momentum.cli import main
from tests.lab.driving import CHROMIUM, HAS_RUNTIME, RUNTIME, Tab, browser, running_lab, static_host

#: Its name, and the name of a column that gets a note, are markup.
DATA_NAME = "<img src=x onerror=alert(1)> it's.csv"
DATA = "a,b,<b>c</b>,y\n1,0,u,1\n0,2,v,3\n1,1,u,0\n2,1,v,2\n3,1,u,\n1,3,v,1\n2,2,u,5\n"


@pytest.fixture(scope="session")
def data_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("lab") / DATA_NAME
    path.write_text(DATA)
    return path


@pytest.fixture(scope="session")
def served(data_file):
    """The URL of a local lab, which was given its file by a relative path."""
    log = data_file.with_name("log")
    with (
        log.open("w") as errors,
        running_lab("--data", DATA_NAME, "--target", "y", log=errors, cwd=data_file.parent) as url,
    ):
        yield url
    assert log.read_text() == ""


# Playwright holds an event loop while it runs, so it ends with the module.
@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM is None:
        pytest.skip("browser tests need chromium on the PATH")
    with browser() as opened:
        yield opened


@pytest.fixture(scope="module")
def exported(data_file, chromium, tmp_path_factory):
    """The URL of a self-contained site, under a sub-path."""
    if not HAS_RUNTIME:
        pytest.skip("the exported site needs Pyodide; run make runtime")
    root = tmp_path_factory.mktemp("site")
    arguments = "--export", root / "course/my lab", "--runtime", RUNTIME, "--data", data_file, "--target", "y"
    with pytest.raises(SystemExit, match="0"):
        main(["lab", *map(str, arguments)])
    with static_host(root) as url:
        yield f"{url}course/my%20lab/"


@pytest.fixture(scope="module")
def site_tab(chromium, exported):
    """One tab on the exported site, since Python takes seconds to start there."""
    tab = Tab(chromium, exported)
    yield tab
    tab.close()
    assert tab.errors == []


@pytest.fixture
def open_tab(chromium, served):
    tabs = []

    def opened(query="problem=valley&step_size=1", **device):
        tabs.append(Tab(chromium, f"{served}?{query}", **device))
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.close()
        assert tab.errors == []
        assert all(request.startswith(served) for request in tab.requests)
