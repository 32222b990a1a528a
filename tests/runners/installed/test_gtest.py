from shlex import quote

import pytest
from runners.project import BROKEN_BEFORE, INSTALLED, INTRODUCED, disabling

CALC = "int add(int a, int b) { return a + b; }\n"
TESTS = """
    #include <gtest/gtest.h>
    int add(int, int);

    TEST(Calc, Crashes) { if (add(1, 1) != 2) abort(); }
    TEST(Calc, Halves) { EXPECT_EQ(3 / 2, 1.5); }
    TEST(Calc, Listed) { _Exit(1); }
    TEST(Calc, DISABLED_Off) { FAIL(); }
    class Sums : public testing::TestWithParam<int> {};
    TEST_P(Sums, Add) { EXPECT_EQ(add(2, GetParam()), 2 + GetParam()); }
    INSTANTIATE_TEST_SUITE_P(Small, Sums, testing::Values(0, 3));
"""
GTEST = quote(str(INSTALLED / "gtest"))
BUILD = (
    f"mkdir -p build && c++ -std=c++17 calc.cc calc_test.cc -o build/tests -I{GTEST}/include"
    f" -L{GTEST}/lib -Wl,-rpath,{GTEST}/lib -lgtest_main -lgtest -pthread"
)


def test_a_crash_a_parameter_and_a_disabled_test(project, expect):
    base = {"calc.cc": CALC, "calc_test.cc": TESTS, **disabling("Calc.Listed")}
    project.pull_request(base, {"calc.cc": CALC.replace("a + b", "a - b")})
    run = expect(
        {"Calc::Crashes": INTRODUCED, "Calc::Halves": BROKEN_BEFORE, "Small/Sums::Add/1": INTRODUCED},
        f"{BUILD} && cd build && ./tests --gtest_brief=1 --gtest_fail_fast",
        "--base-setup",
        BUILD,
    )
    assert run.result["counts"] == {"tests": 5, "failed": 3, "flaky": 0, "skipped": 1, "xfailed": 0}
    assert "Running 1 test " in project.reproduce(run, "Small/Sums::Add/1")


def test_a_failure_outside_the_tests_is_not_excused_with_them(project):
    tests = """
        #include <gtest/gtest.h>
        struct Check : testing::Environment { void TearDown() override { if (getenv("LEAK")) FAIL() << "leak"; } };
        auto *check = testing::AddGlobalTestEnvironment(new Check);
        TEST(Calc, Halves) { EXPECT_EQ(3 / 2, 1.5); }
    """
    project.pull_request({"calc.cc": CALC, "calc_test.cc": tests})
    project.sh(BUILD)
    command = ["run", "--base", "main", "--", "build/tests", f"--gtest_output=xml:{project.state}/report.xml"]
    run = project.alibi(*command)
    assert (run.status, run.verdicts) == (0, {"Calc::Halves": BROKEN_BEFORE})
    assert (project.state / "report.xml").stat().st_mtime < project.result.stat().st_mtime - 0.5
    project.env["LEAK"] = "1"
    assert "Outside any test" in project.alibi(*command).problems


def test_a_later_polluter_is_replayed_when_the_tests_repeat(project):
    tests = """
        #include <gtest/gtest.h>
        int add(int, int), left, turns;
        TEST(Calc, Recovers) { EXPECT_EQ(turns++ ? 2 : add(1, 1), 2); }
        TEST(Calc, Victim) { EXPECT_EQ(left, 0); }
        TEST(Calc, Leaks) { left = add(1, 1) - 2; }
    """
    project.pull_request({"calc.cc": CALC, "calc_test.cc": tests}, {"calc.cc": CALC.replace("a + b", "a - b")}).sh(
        BUILD
    )
    run = project.run("build/tests --gtest_repeat=2", "--base-setup", BUILD)
    assert run.verdicts == {"Calc::Victim": (True, "order-dependent", "introduced"), "Calc::Recovers": INTRODUCED}


# Among others, the victim fails under the first run's seed if `add` is broken, and under `OFTEN` every other time.
SHUFFLED = """
    #include <gtest/gtest.h>
    #include <fstream>
    int add(int, int);
    TEST(Calc, Victim) {
        auto *run = testing::UnitTest::GetInstance();
        if (run->test_to_run_count() == 1) return;
        std::string state = getenv("STATE");
        std::ofstream kept(state + "/seed", std::ios::app);  // As its length: a file that is read is a leftover.
        int seed = run->random_seed();
        if (!kept.tellp()) kept << std::string(seed, '.') << std::flush;
        int first = kept.tellp();
        std::ofstream turns(state + "/turns" + std::to_string(add(1, 1)), std::ios::app);
        turns << "." << std::flush;
        if (seed == first ? add(1, 1) != 2 : getenv("OFTEN") && turns.tellp() % 2) FAIL() << "left over";
    }
    TEST(Calc, Other) {}
"""


def test_a_random_order_is_replayed(project):
    project.pull_request({"calc.cc": CALC, "calc_test.cc": SHUFFLED}, {"calc.cc": CALC.replace("a + b", "a - b")})
    run = project.run(f"{BUILD} && build/tests --gtest_shuffle", "--base-setup", BUILD)
    assert run.verdicts == {"Calc::Victim": (True, "order-dependent", "introduced")}


@pytest.mark.slow
def test_an_old_polluter_is_not_blamed_on_a_new_test_that_changes_what_the_seed_gives(project):
    change = {"calc.cc": CALC.replace("a + b", "a - b"), "calc_test.cc": SHUFFLED + "    TEST(Calc, New) {}\n"}
    project.pull_request({"calc.cc": CALC, "calc_test.cc": SHUFFLED}, change)
    run = project.run(f"{BUILD} && OFTEN=1 build/tests --gtest_shuffle", "--base-setup", BUILD)
    assert (run.status, run.verdicts) == (0, {"Calc::Victim": (False, "flaky", "preexisting")})
