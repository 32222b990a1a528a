"""The connection to GitHub's API, and its faults as one error. Importing this module costs 0.4 s."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from github import Auth, BadAttributeException, Github, GithubException, RateLimitExceededException
from urllib3 import Retry

from ci_alibi.github.context import Context
from ci_alibi.system.errors import AlibiError

T = TypeVar("T")

REQUEST_SECONDS = 12  # GitHub itself gives up on a request after 10.
DEADLINE_SECONDS = 45
_LATER = "Re-run the job when GitHub answers again."


class GitHubUnavailable(AlibiError):
    """GitHub did not do what was asked. The message gives the cause and the remedy."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def transient(self) -> bool:
        """The request may have been carried out, and may succeed if repeated."""
        return self.status is None or self.status >= 500


def connect(context: Context) -> Github:
    # PyGithub's own policy repeats a POST, which posts twice, and waits out a rate limit for up to an hour.
    retry = Retry(
        total=2,
        read=1,
        backoff_factor=0.5,
        allowed_methods={"GET"},
        status_forcelist=range(500, 600),
        respect_retry_after_header=False,
        raise_on_status=False,
    )
    return Github(
        auth=Auth.Token(context.token) if context.token else None,
        base_url=context.api_url,
        user_agent="ci-alibi",
        timeout=REQUEST_SECONDS,
        retry=retry,
        per_page=100,
        lazy=True,
        seconds_between_requests=None,
    )


@contextmanager
def translate_faults(purpose: str, *, permission: str) -> Iterator[None]:
    """Raise `GitHubUnavailable` for any fault. `purpose` follows "Cannot"; `permission` is like `issues: read`."""
    try:
        yield
    except GithubException as error:
        raise GitHubUnavailable(f"Cannot {purpose}: {_refusal(error, permission)}", status=error.status) from error
    except OSError as error:  # The base of every exception in requests.
        cause = f"no answer from GitHub ({type(error).__name__})"
        raise GitHubUnavailable(f"Cannot {purpose}: {cause}. {_LATER}") from error
    except (
        BadAttributeException,
        AssertionError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        # PyGithub does not check a reply's shape, so a proxy's page or a foreign redirect surfaces as any of these.
        cause = f"the reply was not what GitHub's API sends ({type(error).__name__})"
        raise GitHubUnavailable(f"Cannot {purpose}: {cause}. Check GITHUB_API_URL and any proxy.") from error


def within_deadline(purpose: str, work: Callable[[], T], seconds: float = DEADLINE_SECONDS) -> T:
    """Abandon `work` after `seconds`. A socket's timeout bounds neither a dripping reply nor many slow ones."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # An executor would wait for its thread when the interpreter exits.
    worker = threading.Thread(target=attempt, daemon=True)
    worker.start()
    worker.join(seconds)
    if not outcome.done():
        raise GitHubUnavailable(f"Cannot {purpose}: GitHub took more than {seconds:g} s. {_LATER}")
    return outcome.result()


def _refusal(error: GithubException, permission: str) -> str:
    said = error.data.get("message") if isinstance(error.data, dict) else None
    answer = f"GitHub answered {error.status}" + (f" ({str(said)[:200]})" if said else "")
    if isinstance(error, RateLimitExceededException) or error.status == 429:
        return f"{answer}. The token's rate limit is spent: re-run the job later."
    if error.status == 401:
        return f"{answer}. Pass a valid token as the action's `github-token`, or in GITHUB_TOKEN."
    if error.status in (403, 404):
        return f"{answer}. Give the job `permissions: {permission}`. A fork's pull request gets a read-only token."
    return f"{answer}. {_LATER}"
