"""The database: its connections, its tables and how requests are stored in them."""
