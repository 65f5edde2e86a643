"""A home's folder and database. All SQL on the core tables is here."""
