from action.rig import ROOT
from ruamel.yaml import YAML


def test_one_job_runs_every_test_where_alibi_cannot_excuse_it():
    job = YAML(typ="safe").load(ROOT / ".github" / "workflows" / "ci.yml")["jobs"]["plain"]
    assert job["steps"][-1]["run"].splitlines()[-1] == 'python3 scripts/test.py -m "slow or not slow"'
    assert not any({"if", "continue-on-error"} & set(part) for part in [job, *job["steps"]])
