"""How `drjax serve` bears kills, a full disk, a backlog and many visits."""
