"""The exit status of an advisory job: that of its tests, whatever Alibi found or failed at."""

from __future__ import annotations

import os
from pathlib import Path

from ci_alibi.cli import jobs
from ci_alibi.github.context import Context
from ci_alibi.job.job import FirstCommand
from ci_alibi.job.prepare import prepare
from ci_alibi.system.errors import describe
from ci_alibi.system.process import Launch, ProcessTree


def own_status(options: jobs.Options, command: FirstCommand) -> int:
    """Without a status, `setup` failed."""
    if options.reports is None:
        status = 1 if command.status is None else command.status
    elif options.exit_status is None:
        from ci_alibi.reports.junit import read_reports

        status = int(bool(read_reports([*options.reports, *options.junit]).counts.failed))
    else:
        status = options.exit_status
    return 128 - status if status < 0 else status if status < 256 else 1


def despite(error: Exception, options: jobs.Options, command: FirstCommand) -> int:
    """After a failure of Alibi's own. A command that was cut off has no status, and may not be safe to repeat."""
    if command.started and command.status is None:
        raise error
    from ci_alibi.cli.publish import warn

    context = Context.from_env({name: value for name, value in os.environ.items() if name != "GITHUB_EVENT_PATH"})
    warn(f"{describe(error)} There is no verdict, and the tests' own exit status stands.", context)
    if options.reports is None and command.status is None:
        plain = jobs.Options(command=options.command, setup=options.setup, advisory=True)
        with jobs.open_job(plain, context, lists=False) as job:
            if ready := prepare(job):
                jobs.check_leg(ready)
                with ProcessTree(Launch(argv=options.command, cwd=Path.cwd(), env=dict(ready.config.env))) as process:
                    command.status = process.wait()
    return own_status(options, command)
