"""The analysis stages: a bundle in, a report out. Nothing from a skill is executed."""
