"""One module a command. Each defines `command` and imports its study only when it runs."""
