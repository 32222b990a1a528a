"""A GitHub on 127.0.0.1, with paging, permissions, limits and faults.

    with LoopbackGitHub() as github:
        github.state(Pulls).open(7, head_sha)
        subprocess.run(command, env=os.environ | github.env())

Every module in this package is loaded, so a new one adds routes with `@route` and keeps its data in a class of its
own, reached through `github.state(TheClass)`. A handler returns only the fields that matter. The other required
fields are filled in from GitHub's OpenAPI description, and the request and the reply are checked against it.
"""

import pkgutil
from importlib import import_module

from loopback.server import REPOSITORY, TOKEN, Fault, LoopbackGitHub, Refusal, Reply, Request, Token, route, user

__all__ = ["REPOSITORY", "TOKEN", "Fault", "LoopbackGitHub", "Refusal", "Reply", "Request", "Token", "route", "user"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
