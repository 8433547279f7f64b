"""The built-in plugins. They load and behave like anyone else's."""
