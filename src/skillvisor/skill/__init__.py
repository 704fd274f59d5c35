"""What a skill is: its references, frontmatter, files and digest. No I/O."""
