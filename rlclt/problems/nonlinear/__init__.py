"""Any smooth recursion, given as a function: its roots, and its linearisation at one."""
