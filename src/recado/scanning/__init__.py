"""Finding secrets in text and files, offline. It knows no home and no database."""
