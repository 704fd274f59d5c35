"""From a reference to verified bytes: add, load, save, autotrigger and the lock file."""
