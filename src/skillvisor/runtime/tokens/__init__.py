"""Short-lived tokens: their keys, their issue, their proofs of possession, and their verification."""
