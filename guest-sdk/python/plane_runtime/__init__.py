"""What runs around an author's modules inside a sandbox. Projects get no copy of it."""
