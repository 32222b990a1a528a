from history.conftest import _own_environment as _own_environment
from history.conftest import clock as clock
from history.conftest import hub as hub
from history.conftest import trunk as trunk
