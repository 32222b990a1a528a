from publish.conftest import github as github
from publish.conftest import laptop as laptop
from publish.conftest import runs as runs
from publish.conftest import step as step
