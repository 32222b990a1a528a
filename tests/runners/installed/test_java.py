"""The recipes for Maven and Gradle, on two modules. The libraries are Debian's, so nothing is downloaded."""

import pytest
from runners.project import BROKEN_BEFORE, FLAKY, INTRODUCED, disabling, recipe

LIBRARIES = "file:///usr/share/maven-repo"
QUICK_START = "-XX:TieredStopAtLevel=1"
CALC = """
    package calc;

    public class Calc {
        public static int add(int a, int b) { return a + b; }
        public static double half(int a) { return a / 2; }
    }
"""
SOURCE = "core/src/main/java/calc/Calc.java"
HEAD = """
    package calc;

    import static org.junit.jupiter.api.Assertions.*;
    import org.junit.jupiter.api.*;
    import org.junit.jupiter.params.*;
    import org.junit.jupiter.params.provider.*;
"""
HALF = """
    class HalfTest {
        @Test void halves() { assertEquals(1.5, Calc.half(3)); }
    }
"""
ADD = """
    class AddTest {
        @ParameterizedTest @ValueSource(ints = {0, 3})
        void adds(int b) { assertEquals(2 + b, Calc.add(2, b)); }

        @Test void once() throws Exception {
            java.io.FileOutputStream turns = new java.io.FileOutputStream(System.getenv("STATE") + "/drawn", true);
            turns.write(1);
            assertFalse(turns.getChannel().size() == 1);
        }
    }
"""
FILES = {
    ".gitignore": "target/\nbuild/\n.gradle/\n",
    SOURCE: CALC,
    "core/src/test/java/calc/HalfTest.java": HEAD + HALF,
    "app/src/test/java/calc/AddTest.java": HEAD + ADD,
}


def coordinates(group, name, version):
    return f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"


def pom(body):
    return f"<project><modelVersion>4.0.0</modelVersion>{body}</project>"


def maven(project):
    parent = coordinates("calc", "parent", 1)
    junit = "".join(
        f"<dependency>{coordinates('org.junit.jupiter', f'junit-jupiter-{name}', 'debian')}</dependency>"
        for name in ("engine", "params")
    )
    core = f"<dependencies><dependency>{coordinates('calc', 'core', 1)}</dependency></dependencies>"
    (project.state / "settings.xml").write_text(
        f"<settings><localRepository>{project.state / 'm2'}</localRepository><mirrors><mirror>"
        f"<id>debian</id><mirrorOf>*</mirrorOf><url>{LIBRARIES}</url></mirror></mirrors></settings>"
    )
    return {
        # Debian's Surefire idles for ten seconds after each fork.
        ".mvn/maven.config": f"--settings={project.state / 'settings.xml'}\n-DforkCount=0\n",
        ".mvn/jvm.config": QUICK_START,
        "pom.xml": pom(
            f"{parent}<packaging>pom</packaging><modules><module>core</module><module>app</module></modules>"
            "<properties><maven.compiler.source>11</maven.compiler.source>"
            "<maven.compiler.target>11</maven.compiler.target></properties>"
            f"<dependencies>{junit}</dependencies>"
        ),
        "core/pom.xml": pom(f"<parent>{parent}</parent><artifactId>core</artifactId>"),
        "app/pom.xml": pom(f"<parent>{parent}</parent><artifactId>app</artifactId>{core}"),
    }


def gradle(project):
    project.env["GRADLE_USER_HOME"] = str(project.state / "gradle")
    project.env["GRADLE_OPTS"] = QUICK_START
    build = f"""
        subprojects {{
            apply plugin: 'java'
            repositories {{ maven {{ url = '{LIBRARIES}' }} }}
            dependencies {{
                testImplementation 'org.junit.jupiter:junit-jupiter-engine:debian'
                testImplementation 'org.junit.jupiter:junit-jupiter-params:debian'
                testRuntimeOnly 'org.junit.platform:junit-platform-launcher:debian'
            }}
            test {{ useJUnitPlatform(); jvmArgs '{QUICK_START}' }}
            {recipe("Gradle", "groovy")}
        }}
        project(':app') {{ dependencies {{ implementation project(':core') }} }}
    """
    return {
        "gradlew": '#!/bin/sh\nexec gradle "$@"\n',  # The real one downloads Gradle.
        "settings.gradle": "rootProject.name = 'calc'\ninclude 'core', 'app'\n",
        "gradle.properties": f"org.gradle.caching=true\norg.gradle.jvmargs={QUICK_START}\n"
        "org.gradle.daemon.idletimeout=30000\n",
        "build.gradle": build,
    }


TOOLS = {"Maven": maven, "Gradle": gradle}
HALVES = {"Maven": "calc.HalfTest::halves", "Gradle": "calc.HalfTest::halves()"}
ONCE = {"Maven": "calc.AddTest::once", "Gradle": "calc.AddTest::once()"}
ADDS = {"Maven": "calc.AddTest::adds{int}[2]", "Gradle": "calc.AddTest::[2] 3"}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_regression_in_a_later_module_blocks_beside_a_broken_base(project, tool):
    (project.state / "drawn").touch()
    project.pull_request(FILES | TOOLS[tool](project), {SOURCE: CALC.replace("a + b", "a - b")})
    run = project.follow(recipe(tool))
    assert (run.status, run.verdicts) == (1, {ADDS[tool]: INTRODUCED, HALVES[tool]: BROKEN_BEFORE})
    assert not run.problems
    assert "AssertionFailedError" in project.reproduce(run, ADDS[tool])


@pytest.mark.parametrize("tool", TOOLS)
def test_a_broken_base_and_a_flake_do_not_block(project, tool):
    project.pull_request(FILES | TOOLS[tool](project), {SOURCE: CALC.replace("a + b", "b + a")})
    run = project.follow(recipe(tool))
    assert (run.status, run.verdicts) == (0, {ONCE[tool]: FLAKY, HALVES[tool]: BROKEN_BEFORE})


@pytest.mark.parametrize("tool", TOOLS)
def test_a_crashed_jvm_does_not_hide_behind_an_excused_failure(project, tool):
    (project.state / "drawn").touch()
    files = FILES | TOOLS[tool](project) | disabling(HALVES[tool])
    files = {name: text.replace("-DforkCount=0", "") for name, text in files.items()}
    project.pull_request(files, {SOURCE: CALC.replace("return a + b;", "System.exit(1); return 0;")})
    run = project.follow(recipe(tool))
    assert run[HALVES[tool]]["alibi"] == "disabled"
    assert run.status == 1
    assert "no test explains" in run.problems
