"""The scenarios, by what they go at. Each first does a harmless twin, then its attempts, then looks at the effects."""
