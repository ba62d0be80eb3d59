"""The three stores. PostgreSQL is a real server, which the tests start in a folder of their own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
import sqlalchemy

PASSWORD = "correct-horse"


class Server:
    def __init__(self, programs):
        self.programs, self.folder = programs, Path(tempfile.mkdtemp())
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        options = "--username=owner", "--auth=scram-sha-256", "--pwfile=password", "--no-sync"
        self.run("initdb", "--encoding=UTF8", "--no-locale", *options)

    def run(self, program, *arguments):
        command = [self.programs / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        self.run("pg_ctl", "start", "--log=log", "-o", f"-F -h '' -k {self.folder}")

    def crash(self):
        self.run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        """Return the URL of an empty schema, which is quicker to make than a database."""
        name = f"test_{uuid.uuid4().hex}"
        url = f"postgresql+psycopg://owner:{PASSWORD}@/postgres?host={self.folder}"
        execute(url, f"CREATE SCHEMA {name}")
        return f"{url}&options=-csearch_path={name}"


def execute(url, statement):
    engine = sqlalchemy.create_engine(url)
    with engine.begin() as connection:
        connection.exec_driver_sql(statement)
    engine.dispose()


def find_postgresql():
    """Return the folder of the server's programs, which Debian keeps off the path."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(each).parent for each in found if each), None)


@pytest.fixture(scope="session")
def server():
    if not (programs := find_postgresql()):
        (pytest.fail if os.environ.get("REQUIRE_POSTGRESQL") else pytest.skip)("No PostgreSQL")
    server = Server(programs)
    server.start()
    yield server
    server.crash()
    shutil.rmtree(server.folder)


def _url(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("server").new_database()
    return f"sqlite:///{tmp_path / 'log.db'}" if request.param else None


@pytest.fixture(params=[None, "sqlite", "postgresql"], ids=["memory", "sqlite", "postgresql"])
def store(request, tmp_path):
    return _url(request, tmp_path)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    return _url(request, tmp_path)
