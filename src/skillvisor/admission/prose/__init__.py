"""What text tells an agent to do, and what it keeps from a reviewer."""
