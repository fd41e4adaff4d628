"""Reads the columns of a DuckDB relation in the row order of the user's own query."""

import json
import re
import sys
from collections.abc import Generator
from typing import Any

#: Plan operators that emit rows in storage order, whichever columns are selected.
_FILTERED_SCAN_OPERATORS = frozenset(
    {
        "ARROW_SCAN",
        "FILTER",
        "PANDAS_SCAN",
        "PARQUET_SCAN",
        "PROJECTION",
        "PYTHON_ARROW_SCAN",
        "READ_CSV",
        "READ_CSV_AUTO",
        "READ_PARQUET",
        "SEQ_SCAN",
    }
)
#: Plan operators whose output order depends on thread scheduling.
_REORDERING_OPERATORS = re.compile(
    r"(?!POSITIONAL).*JOIN|CROSS_PRODUCT|HASH_GROUP_BY|WINDOW|REC_(KEY_)?CTE"
)


def read_record_batches(
    relation: Any, column_names: list[str], batch_size: int
) -> Generator[Any, None, None]:
    """Runs `relation` once, and yields Arrow record batches of `column_names`.

    A projection lets the optimizer remove a window, or swap the sides of a join, which changes the
    row order. So unless the plan is a filtered scan, the columns are selected after the query runs.
    """
    if column_names != relation.columns and _is_filtered_scan(relation):
        quoted_names = ('"{}"'.format(name.replace('"', '""')) for name in column_names)
        query = relation.project(", ".join(quoted_names))
    else:
        # The same query as a new relation. Before DuckDB 2.0, reading the user's own relation
        # would continue a result that they have partly fetched.
        query = relation.set_alias(relation.alias)
    with query.to_arrow_reader(batch_size) as reader:
        for batch in reader:
            yield batch.select(column_names)


def has_undefined_order(relation: Any) -> bool:
    """Whether thread scheduling can change the row order of `relation`.

    Two runs of such a query may agree by chance, so comparing them does not detect it reliably.
    """
    settings = "count(*), current_setting('threads'), current_setting('preserve_insertion_order')"
    ((_, thread_count, preserves_order),) = relation.limit(0).aggregate(settings).fetchall()
    if thread_count == 1:
        return False
    for name, details in _list_operators(relation):
        # The first input of a CTE is its definition, which does not determine the output order.
        if name in ("ORDER_BY", "TOP_N", "CTE"):
            return False
        # These joins implement IN and EXISTS, and filter their first input in order.
        is_filter = name == "HASH_JOIN" and re.search(r"Join Type\W+(MARK|SEMI|ANTI)\b", details)
        if _REORDERING_OPERATORS.fullmatch(name) and not is_filter:
            return True
    return not preserves_order


def _is_filtered_scan(relation: Any) -> bool:
    """Whether the plan of `relation` has only operators in `_FILTERED_SCAN_OPERATORS`."""
    names = {name for name, _ in _list_operators(relation)}
    return bool(names) and names <= _FILTERED_SCAN_OPERATORS


def _list_operators(relation: Any) -> list[tuple[str, str]]:
    """Returns the name and details of each plan operator, from the root along first inputs.

    The list is empty if the plan is unavailable.
    """
    try:
        plan = relation.explain(format="json")
    except TypeError:
        # Before DuckDB 2.0 the plan is text, which a notebook would display instead of returning.
        return [] if "ipykernel" in sys.modules else _parse_text_plan(relation.explain())
    try:
        nodes = json.loads(plan)
    except ValueError:
        # The setting explain_output requests several plans.
        return []
    operators = []
    while nodes:
        node = nodes[0]
        operators.append((node["name"].strip(), str(node.get("extra_info"))))
        nodes = node["children"]
    return operators


def _parse_text_plan(plan: str) -> list[tuple[str, str]]:
    """Returns the name and details of each box in the leftmost column of `plan`."""
    operators = []
    for box in re.split(r"^┌.*\n", plan, flags=re.MULTILINE)[1:]:
        name, *details = re.findall(r"^│([^│├\n]*)", box, flags=re.MULTILINE)
        operators.append((name.strip(), " ".join(details)))
    return operators
