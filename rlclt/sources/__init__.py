"""Everything that makes a chain: environments, policies, matrices and files."""
