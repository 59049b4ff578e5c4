"""The seven configs: one table of columns, the cases of each source, and the `datasets` builders."""
