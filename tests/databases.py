"""DuckDB, SQLite and PostgreSQL behind one interface."""

import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import datetime

import duckdb
import pandas as pd
import psycopg
import pytest
from sqlglot import exp

_SQL_TYPES = {"b": "boolean", "i": "bigint", "f": "double precision", "m": "interval", "O": "text"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def write_table(self, X, table="rows"):
        """Replace `table` with the pandas frame `X`, preceded by a row index column."""
        X = X.reset_index(drop=True).reset_index(names="position")
        columns = [f"{self._quote_identifier(name)} {self._get_sql_type(X[name])}" for name in X]
        self.connection.execute(f"DROP TABLE IF EXISTS {self._quote_identifier(table)}")
        self.connection.execute(
            f"CREATE TABLE {self._quote_identifier(table)} ({', '.join(columns)})"
        )
        rows = [list(map(self._convert_value, row)) for row in X.astype(object).to_numpy()]
        if self.dialect == "postgres":
            with self.connection.cursor().copy(
                f"COPY {self._quote_identifier(table)} FROM STDIN"
            ) as copy:
                for row in rows:
                    copy.write_row(row)
            return
        placeholders = ", ".join([f"({', '.join('?' * X.shape[1])})"] * len(rows))
        values = [value for row in rows for value in row]
        self.connection.execute(
            f"INSERT INTO {self._quote_identifier(table)} VALUES {placeholders}", values
        )

    def query_labels(self, model, table="rows"):
        query = model.to_sql(table, dialect=self.dialect)
        cursor = self.connection.execute(f"SELECT position, cluster FROM ({query}) AS scored")
        return [label for _, label in sorted(cursor.fetchall())]

    def _quote_identifier(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def _get_sql_type(self, column):
        if column.dtype.kind == "M":
            return "timestamptz" if column.dt.tz else "timestamp"
        return "real" if column.dtype == "float32" else _SQL_TYPES[column.dtype.kind]

    def _convert_value(self, value):
        if pd.isna(value):
            return None
        if isinstance(value, datetime):
            return value.isoformat() if self.dialect == "sqlite" else value.to_pydatetime()
        return value.to_pytimedelta() if isinstance(value, pd.Timedelta) else value


@contextmanager
def _start_postgres():
    """Start a private server that listens only on a Unix socket in a temporary directory."""
    initdb_paths = [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), shutil.which("initdb")]
    if not initdb_paths[0] or os.name != "posix":
        pytest.skip("PostgreSQL's server is not installed")
    bin_directory = os.path.dirname(initdb_paths[0])
    # PostgreSQL does not run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_tool(tool, *arguments):
            command = [f"{bin_directory}/{tool}", "-D", f"{directory}/data", *arguments]
            subprocess.run(command, check=True, cwd=directory, user=user, stdout=subprocess.DEVNULL)

        run_tool("initdb", "--no-sync", "--username=kentroid", "--encoding=UTF8", "--locale=C")
        run_tool("pg_ctl", "-w", "-o", f"-k {directory} -c listen_addresses=''", "start")
        try:
            with psycopg.connect(host=directory, user="kentroid", dbname="postgres") as connection:
                connection.autocommit = True
                yield connection
        finally:
            run_tool("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def open_database(dialect):
    connectors = {"duckdb": duckdb.connect, "sqlite": lambda: sqlite3.connect(":memory:")}
    with connectors.get(dialect, _start_postgres)() as connection:
        yield Database(dialect, connection)
