"""From a bound model to audited draws."""
