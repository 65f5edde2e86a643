"""The gateway to Sentō agents, whose wire is signed but not encrypted."""
