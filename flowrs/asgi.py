import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "flowrs.settings")
django.setup()

from flowrs.web.handler import PooledHandler  # noqa: E402

application = PooledHandler()
