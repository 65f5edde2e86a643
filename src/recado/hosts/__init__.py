"""Agent hosts: setting them up, and waking the agents in them."""
