"""Results and questions in words, for more than one face. Others' text is escaped here."""
