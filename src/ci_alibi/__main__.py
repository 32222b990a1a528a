import sys

from ci_alibi.cli import main

sys.exit(main())
