"""The command line. It translates and never decides."""
