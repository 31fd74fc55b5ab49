"""The task `simclr`: pretrain a backbone without labels."""
