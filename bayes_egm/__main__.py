"""``python -m bayes_egm`` is the ``bayes-egm`` command."""

import sys

from bayes_egm.cli.main import main

sys.exit(main())
