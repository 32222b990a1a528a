import os

from runners.project import INTRODUCED, disabling

SUITE = """
    import os, torch
    from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
    from torch.testing._internal.common_utils import TestCase, run_tests
    from ops import double

    class TestFoo(TestCase):
        @dtypes(torch.float32, torch.float64)
        def test_x(self, device, dtype):
            if dtype == torch.float32:
                os._exit(9)
            self.assertEqual(double(torch.ones(2, device=device, dtype=dtype)).sum().item(), 4)

        def test_y(self, device):
            self.assertEqual(torch.ones(1, device=device), torch.zeros(1))

    instantiate_device_type_tests(TestFoo, globals())

    if __name__ == "__main__":
        run_tests()
"""


def test_a_device_generic_suite_with_a_disabled_entry(project):
    base = {"ops.py": "def double(x):\n    return x * 2\n", "test_x.py": SUITE}
    project.pull_request(base | disabling("test_x_cpu_float32 (__main__.TestFooCPU)"), {"ops.py": "double = abs\n"})
    project.env["PATH"] = os.path.dirname(os.environ["ALIBI_TEST_TORCH"]) + os.pathsep + project.env["PATH"]
    run = project.run("python test_x.py -v")
    test = "test_x.py::TestFooCPU::test_x_cpu_float64"
    assert run.verdicts == {test: INTRODUCED, "test_x.py::TestFooCPU::test_y_cpu": (False, "consistent", "preexisting")}
    assert "skipped 'Disabled by" in run.output
    assert "Ran 1 test" in project.reproduce(run, test)
