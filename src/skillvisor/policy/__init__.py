"""Cedar decisions and the vocabulary that they are written in. No I/O beyond the policies that ship here."""
