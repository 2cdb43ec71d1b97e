"""The built-in ops. Every module here is loaded, and its name is its ops' family."""
