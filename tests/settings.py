"""Django's settings for the tests. They read nothing of the developer's own: no .env, token or provider key.

TEST_JOURNAL, a postgres:// URL, runs the same tests on PostgreSQL.
"""

import atexit
import os
import shutil
import tempfile

from flowrs.core.config import Config

AGENT_TOKEN = "agent-token-for-the-tests"
PERSON_TOKEN = "person-token-for-the-tests"
POSTGRES = os.environ.get("TEST_JOURNAL")

_folder = tempfile.mkdtemp(prefix="flowrs-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
Config.model_config["env_file"] = None
for _name in [name for name in os.environ if name.upper().startswith(("FLOWRS_", "ANTHROPIC_"))]:
    del os.environ[_name]
os.environ.update(
    FLOWRS_AGENT_TOKEN=AGENT_TOKEN,
    FLOWRS_PERSON_TOKEN=PERSON_TOKEN,
    FLOWRS_JOURNAL=POSTGRES or f"{_folder}/journal.db",
    FLOWRS_SECRET_KEY="a secret key that only the tests use",
    FLOWRS_BUILD="first",
    FLOWRS_TOOLS="tests.support.tools",
)

from flowrs.settings import *  # noqa: E402, F403
from flowrs.settings import DATABASES  # noqa: E402

if not POSTGRES:
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.db"}  # a file, so that threads contend as they really do
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"  # no test cuts the power
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would first read every static file
