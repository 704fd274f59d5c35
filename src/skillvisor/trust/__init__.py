"""Keys, signed statements and channels. Bytes and time go in, a verdict comes out; no I/O."""
