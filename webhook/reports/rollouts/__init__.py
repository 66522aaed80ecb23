"""Plays rollouts on a fork, as their controllers would. Both check and advice come here."""
