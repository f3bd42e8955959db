"""Emulators of the providers' APIs, which really run the commands that they are sent."""
