"""The commands that agents wait for, without click. See `skillvisor.cli.fast`."""
