from publish.conftest import github as github
from publish.conftest import laptop as laptop
