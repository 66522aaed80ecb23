"""What keeps a replica running: its loops' supervisor, leader election and certificates."""
