"""Moves running pods back into balance, and starts each replacement before it stops the old pod."""
