"""All compiled code: random streams, walks and updates."""
