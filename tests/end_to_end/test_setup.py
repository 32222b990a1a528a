"""`setup` gives each tree an environment of its own, and the base's failure counts only with one."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from benches import linux, posix
from projects import ADD, BAD_HALF, BOTH_BAD, BROKEN, CALC, HALF, INTRODUCED, TESTS

pytestmark = posix
UNPROVEN = (True, "consistent", "unknown")
SERVER = """
    import http.server, os, calc

    class Sums(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(str(calc.add(2, 3) if self.path == "/add" else calc.half(3)).encode())

    server = http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Sums)
    print("up", flush=True)
    server.serve_forever()
"""
CLIENT = """
    import http.client, os

    def get(path):
        client = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
        client.request("GET", path)
        return client.getresponse().read()

    def test_add():
        assert get("/add") == b"5"

    def test_half():
        assert get("/half") == b"1.5"
"""
START = "mkdir build; python server.py > build/log & until [ -s build/log ]; do sleep 0.05; done"


@pytest.fixture
def served(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        project.env["PORT"] = str(free.getsockname()[1])
    return project.pull_request(
        {"calc.py": BAD_HALF, "server.py": SERVER, "test_calc.py": CLIENT}, {"calc.py": BOTH_BAD}
    )


@contextmanager
def earlier_step(project):
    with subprocess.Popen([sys.executable, "server.py"], cwd=project.root, env=project.env, stdout=-1) as server:
        server.stdout.readline()
        try:
            yield
        finally:
            server.kill()


def test_a_server_of_an_earlier_step_is_the_changes_and_setup_gives_the_base_its_own(served):
    with earlier_step(served):
        shared = served.run()
    assert shared.verdicts == {ADD: UNPROVEN, HALF: UNPROVEN}
    assert ("may run or hold this change" in shared[ADD]["reason"], "`setup`" in shared[ADD]["remedy"]) == (True, True)
    own = served.run("--setup", START)
    assert own.verdicts == {ADD: INTRODUCED, HALF: BROKEN}
    assert not [
        each
        for each in psutil.net_connections()
        if each.status == "LISTEN" and str(each.laddr.port) == served.env["PORT"]
    ]


@linux
@pytest.mark.slow
def test_a_server_that_a_child_in_another_language_reaches_is_seen_too(served):
    ask = "exec 3<>/dev/tcp/127.0.0.1/$PORT; printf 'GET /add HTTP/1.0\\\\r\\\\n\\\\r\\\\n' >&3; tail -1 <&3"
    test = (
        f'import subprocess\n\ndef test_add():\n    assert subprocess.check_output(["bash", "-c", "{ask}"]) == b"5"\n'
    )
    served.git("checkout", "-q", "main")
    served.commit({"test_calc.py": test})
    served.git("rebase", "-q", "main", "pr")
    with earlier_step(served):
        assert "reached the server" in served.run()[ADD]["reason"]


@pytest.mark.slow
def test_the_rest_of_the_command_gets_the_changes_server_back(served):
    after = "python -c 'import test_calc; print(test_calc.get(\"/add\"))' > $STATE/after"
    served.commit({"calc.py": BAD_HALF.replace("a + b", "a + b + 0.0")})
    outcome = served.run("--setup", START, command=["sh", "-c", f"pytest -k half && {after}"])
    assert (outcome.status, outcome.verdicts) == (0, {HALF: BROKEN})
    assert (served.state / "after").read_text() == "b'5.0'\n"


@pytest.mark.slow
def test_a_later_runner_does_not_test_what_the_bases_setup_left_outside(project):
    later = "import os\n\ndef test_it():\n    assert open(os.environ['STATE'] + '/data').read() == 'good'\n"
    base = {"calc.py": BAD_HALF, "test_calc.py": TESTS, "test_later.py": later, "data": "good"}
    project.pull_request(base, {"data": "bad"})
    outcome = project.run(
        "--setup", "cp data $STATE/", command=["sh", "-c", "pytest test_calc.py && pytest test_later.py"]
    )
    assert (outcome.verdicts[HALF], outcome["test_later.py::test_it"]["blocking"]) == (BROKEN, True)


def test_what_setup_exports_holds_for_its_own_tree_and_for_later_steps(project):
    tests = """
        import os, subprocess

        def test_variable():
            assert os.environ.get("MODE", "plain") == "plain"

        def test_program():
            assert subprocess.check_output(["tool"]) == b"right\\n"
    """
    base = {"test_a.py": tests, "vars": "", "tool": "#!/bin/sh\necho wrong"}
    project.pull_request(base, {"vars": "MODE<<END\nvery\nodd\nEND\n"})
    setup = "cat vars >> $GITHUB_ENV; mkdir build; install tool build; echo $PWD/build >> $GITHUB_PATH"
    outcome = project.run("--setup", setup, GITHUB_ENV=str(project.state / "env"))
    assert outcome.verdicts == {"test_a.py::test_variable": INTRODUCED, "test_a.py::test_program": BROKEN}
    assert (project.state / "env").read_text() == "MODE<<END\nvery\nodd\nEND\n"


@pytest.mark.parametrize(
    ("base", "head", "said"),
    [
        ("true", "echo no such package; exit 3", "exit status 3. The base's succeeds"),
        ("echo no such package; exit 3", None, "The base's does the same"),
        ("echo other; exit 4", "echo no such package; exit 3", "The base's ended with exit status 4 too. other"),
        ("echo no such package; sleep 99", None, "hung: it printed nothing and did no work for 4 s. The base's does"),
    ],
)
def test_a_setup_that_fails_or_hangs_shows_its_log_and_is_tried_on_the_base(project, base, head, said):
    project.pull_request({"install.sh": base}, head and {"install.sh": head})
    outcome = project.run("--setup", "sh install.sh", "--budget", "4" if "hung" in said else "60")
    assert (outcome.status, outcome.result["counts"]["tests"]) == (1, 0)
    assert (said in outcome.problems, "no such package" in outcome.result["problems"][0]["excerpt"]) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("place", [".venv", "$RUNNER_TEMP/venv", "{state}/venv"])
def test_an_environment_that_setup_makes_is_made_again_for_the_base(project, place):
    place = place.format(state=project.state)
    setup = f"""python -m venv --without-pip {place}; site=$(echo {place}/lib/*/site-packages)
        echo {pytest.__path__[0]}/.. > $site/outer.pth; cp index/calc-$(cat pin).py $site/calc.py"""
    index = {"index/calc-1.py": BAD_HALF, "index/calc-2.py": BOTH_BAD, ".gitignore": ".venv\n__pycache__"}
    project.pull_request({"test_calc.py": TESTS, "pin": "1", **index}, {"pin": "2"})
    (project.state / "temp").mkdir()
    command = ["bash", "-c", f"{place}/bin/python -m pytest"]
    outcome = project.run("--setup", setup, command=command, RUNNER_TEMP=str(project.state / "temp"))
    assert outcome.verdicts == {ADD: INTRODUCED, HALF: BROKEN}


def test_the_base_starts_its_tests_through_its_own_script(project):
    strict = "import os\n\ndef test_mode():\n    assert os.environ['MODE'] == 'a'\n"
    script = "MODE={} pytest; exit $?\n"
    base = {"calc.py": BAD_HALF, "test_calc.py": TESTS, "test_mode.py": strict, "run.sh": script.format("a")}
    project.pull_request(base, {"run.sh": script.format("b")})
    outcome = project.run("--setup", "true", command=["sh", "run.sh"])
    assert outcome.verdicts == {"test_mode.py::test_mode": INTRODUCED, HALF: BROKEN}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leaves", "needs"),
    [
        ("os.makedirs(place + '/lock', exist_ok=True)", "assert not os.path.exists(place + '/lock')"),
        ("shutil.rmtree(place + '/kept', ignore_errors=True)", "assert os.path.exists(place + '/kept')"),
        ("open(place + '/list', 'a').write('x')", "assert open(place + '/list').read()[:1] == ''"),
    ],
    ids=["made", "removed", "appended"],
)
def test_a_trace_at_a_fixed_path_does_not_spoil_the_base(project, leaves, needs):
    (place := project.root.parent / "fixed").joinpath("kept").mkdir(parents=True)
    (place / "list").touch()
    start = f"import os, shutil\nplace = {str(place)!r}\n\ndef test_it():\n    "
    project.pull_request({"test_b.py": start + needs}, {"test_a.py": start + leaves})
    finding = project.run()["test_b.py::test_it"]
    assert (finding["blocking"], "an earlier run" in finding["reason"]) == (True, True)


@pytest.mark.slow
def test_another_process_that_reads_the_change_is_not_the_bases_run(project):
    project.pull_request({"calc.py": BAD_HALF, "test_calc.py": TESTS}, {"calc.py": BAD_HALF + "# Reworded.\n"})
    with subprocess.Popen(["sh", "-c", "while sleep 0.02; do cat calc.py; done"], cwd=project.root, stdout=-3) as other:
        try:
            verdicts = project.run().verdicts
        finally:
            other.kill()
    assert verdicts == {HALF: BROKEN}


@pytest.mark.slow
def test_a_test_that_fails_only_in_the_checkout_is_not_flaky(project):
    test = f"import os\n\ndef test_it():\n    assert os.getcwd() != {str(project.root)!r}\n"
    assert (
        "fails again in the checkout" in project.pull_request({"test_a.py": test}).run()["test_a.py::test_it"]["reason"]
    )


def test_a_regression_that_a_warm_server_hides_is_not_flaky(served):
    cold = CALC.replace("return a + b", "seen.append(1)\n    return a + b if len(seen) > 1 else 0") + "seen = []\n"
    served.commit({"calc.py": cold})
    assert "fails again" in served.run("--setup", START)[ADD]["reason"]
    with earlier_step(served):
        assert "may remember" in served.run()[ADD]["reason"]
