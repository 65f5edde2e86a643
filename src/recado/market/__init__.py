"""Finding work, and hiring: the directory, and jobs that both owners sign."""
