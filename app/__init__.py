"""The service: routes, the store, serving, keys, metrics, the console and the command line."""
