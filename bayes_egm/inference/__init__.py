"""From a model and a table to audited draws."""
