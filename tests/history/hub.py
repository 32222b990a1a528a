"""The loopback GitHub's issues, and upkeep run against them."""

from loopback.comments import Comments
from loopback.issues import Collaborators, Issues

from ci_alibi.cli import main


class Hub:
    def __init__(self, github, capsys):
        self.github, self._capsys = github, capsys
        self.issues = github.state(Issues).by_number
        github.state(Collaborators).roles["maintainer"] = "write"

    def open(self, title, body="", author="maintainer", **details):
        return self.github.state(Issues).open(title, body, author=author, **details)

    def comment(self, issue):
        (only,) = [one for one in self.github.state(Comments).on(issue.number) if one.author == "github-actions[bot]"]
        return only.body

    def writes(self):
        return self.github.calls("^(POST|PATCH|DELETE) /repos")

    def alibi(self, *words, status=0):
        self.github.remaining, self.github.state(Issues).searches_left = 1000, 30
        self._capsys.readouterr()
        found = main([str(word) for word in words])
        output = "".join(self._capsys.readouterr())
        assert found == status, output
        return output

    def maintain(self, *options):
        """If it changes anything, run it again before the search has caught up: that must change nothing."""
        before = len(self.writes())
        output = self.alibi("maintain", *options)
        if (after := len(self.writes())) > before:
            assert "No issue needs a change" in self.alibi("maintain", *options)
            assert len(self.writes()) == after
        for issue in self.issues.values():
            issue.indexed = True
        return output
