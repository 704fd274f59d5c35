"""An organisation's registry and its nodes: publishing, enrolment, sync, federation, export and privacy."""
