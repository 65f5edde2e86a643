"""Keys, cards, envelopes and frames. Nothing here touches a socket, a disk or a clock."""
