"""Unpacks, pulls and builds images in a sandbox, so that the host reads no tenant's archive."""
