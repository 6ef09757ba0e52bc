"""The server behind E2B's code interpreter SDKs. It runs in the template code-interpreter-v1."""
