"""Plugin protocols, specs, the registry and the defaults."""
