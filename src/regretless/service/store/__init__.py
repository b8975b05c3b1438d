"""The database: its tables, and each transaction that the service runs on them."""
