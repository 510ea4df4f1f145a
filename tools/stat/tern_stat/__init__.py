"""tern-stat: shows tern's endpoints, from running processes or from statistics files."""
