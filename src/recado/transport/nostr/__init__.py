"""The client's end of Nostr's relays, which are strangers' and are believed in nothing."""
