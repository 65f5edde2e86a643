"""Friends: their names, their requests, and the life of a friendship."""
