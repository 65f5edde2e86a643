"""Rooms: an owner-signed roster, and a pairwise channel to each other member."""
