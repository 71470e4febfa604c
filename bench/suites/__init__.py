"""Each module here is a suite: its `rows(lab)` is an asynchronous generator of the table's rows."""
