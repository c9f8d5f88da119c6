"""The ``bayes-egm`` command. Each subcommand is a thin call of a public function."""
