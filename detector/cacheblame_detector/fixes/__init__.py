"""What a developer needs to fix an incident or follow a recommendation: a brief, and code to paste."""
