"""What each command does, as functions that need no command line."""
