"""Users' tables become arrays.

`open_table` finds a file's layout and streams its cells. `Reader` matches its columns to a model's
features, and `read_frame` reads it whole when there is no model yet.
"""

from watchybench.tables.formats import open_table, table_of
from watchybench.tables.frame import read_frame
from watchybench.tables.reader import Reader
from watchybench.tables.table import Table

__all__ = ["Reader", "Table", "open_table", "read_frame", "table_of"]
